// Unpacks what page_data.py wrote.

const NO_OPERATOR = "(no operator)";

async function inflate(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Without quotes, so that padding=SAME finds padding='SAME'.
const searchable = (text) => text.toLowerCase().replaceAll("'", "");

// `fails` is whether it fails the run, and `failing` whether its status is a bad one, known or not.
function unpackOutcome(packed, { texts, failing, successes }) {
  const outcome = { ...packed, fails: Boolean(packed.fails), failing: failing.includes(packed.status) };
  for (const name of ["message", "log", "program"]) outcome[name] = texts[packed[name]] ?? "";
  outcome.known = texts[packed.known] ?? null;
  outcome.nowPasses = successes.includes(outcome.status) && outcome.known !== null;
  outcome.searched = searchable(outcome.message);
  if (outcome.left) outcome.ofTheTaken = { ...outcome, status: "delegated", fails: false, known: null, group: undefined };
  return outcome;
}

function unpack(data) {
  const { texts } = data;
  const outcomes = data.outcomes.map((packed) => unpackOutcome(packed, data));
  const cases = data.cases.map(([label, id, set, type, operators, numbers]) => {
    const item = { label, id, set: texts[set], type: texts[type] || "unknown", changes: null };
    const names = operators.map((i) => texts[i]);
    item.operators = names.length ? names : [NO_OPERATOR];
    item.searched = searchable([label, item.type, ...names].join(" "));
    item.outcomes = numbers.map((i) => outcomes[i]);
    return item;
  });
  for (const [kind, row, column, before] of data.changes) (cases[row].changes ??= [])[column] = { kind, before };
  return {
    runtimes: data.runtimes,
    statuses: [...data.statuses, "delegated", "removed"],
    kinds: data.kinds,
    groups: data.groups.map(([subject, status, text, size, passing]) => ({ subject, status, text, size, passing })),
    removed: unpackOutcome({ status: "removed" }, data),
    testedAlone: new Set(cases.flatMap(({ operators }) => (operators.length === 1 ? operators : []))),
    cases,
  };
}

function entry(map, key, make) {
  return map.get(key) ?? map.set(key, make()).get(key);
}
