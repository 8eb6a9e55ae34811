// The results, and which of them the filters let through.

async function inflate(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Without quotes, so that padding=SAME finds padding='SAME'.
const searchable = (text) => text.toLowerCase().replaceAll("'", "");

function unpack(data) {
  const { texts, statuses } = data;
  const messages = new Map();
  const pass = { status: "pass", failing: false, unexpected: false, known: null, searched: "" };
  const outcome = ([number, fails, known, message, log, program, filter, output, invocation, mismatch]) => {
    const status = statuses[number];
    if (!messages.has(message)) messages.set(message, searchable(texts[message]));
    return {
      status,
      failing: data.failing.includes(status),
      unexpected: ["pass", "compiled"].includes(status) ? known !== null : Boolean(fails),
      known: known === null ? null : texts[known],
      message: texts[message],
      searched: messages.get(message),
      log: texts[log],
      command: texts[program] + texts[filter],
      output: texts[output],
      invocation,
      mismatch,
    };
  };
  const cases = data.cases.map(([label, set, type, operators, outcomes]) => {
    const item = { label, set: texts[set], type: texts[type] || "unknown", operators: operators.map((i) => texts[i]) };
    item.searched = searchable([label, item.type, ...item.operators].join(" "));
    item.outcomes = outcomes.map((packed) => (packed === 0 ? pass : packed && outcome(packed)));
    return item;
  });
  const changes = data.changes.map(([kind, row, column, before]) => ({ kind, item: cases[row], column, before }));
  return { runtimes: data.runtimes, statuses, patterns: data.patterns, kinds: data.kinds, cases, changes };
}

function hasVerdict(outcome, verdict) {
  if (verdict === "known") return outcome.known !== null;
  if (verdict === "failing" || verdict === "unexpected") return outcome[verdict];
  return !verdict || outcome.status === verdict;
}

// The verdict filter is apart from the others: it hides rows and cases, but a cell still counts all its verdicts.
function makeFilter(report, state) {
  const words = searchable(state.search).split(/\s+/).filter(Boolean);
  const columns = [...report.runtimes.keys()].filter((i) => !state.runtime || report.runtimes[i] === state.runtime);
  // The words that a message has to supply, or null for a case that is out.
  const lacking = (item) =>
    (state.type && item.type !== state.type) || (state.set && item.set !== state.set)
      ? null
      : words.filter((word) => !item.searched.includes(word));
  const supplies = (outcome, rest) => rest.every((word) => outcome?.searched.includes(word));
  return {
    columns,
    wanted: (outcome) => hasVerdict(outcome, state.verdict),
    admits(item, column) {
      const rest = lacking(item);
      return rest !== null && columns.includes(column) && supplies(item.outcomes[column], rest);
    },
    each(visit) {
      for (const item of report.cases) {
        const rest = lacking(item);
        if (rest === null) continue;
        for (const column of columns) {
          const outcome = item.outcomes[column];
          if (outcome && supplies(outcome, rest)) visit(item, column, outcome);
        }
      }
    },
  };
}

function entry(map, key, make) {
  return map.get(key) ?? map.set(key, make()).get(key);
}
