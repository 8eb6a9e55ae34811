// Which results the search and the filters let through.

const VERDICTS = {
  fails: (outcome) => outcome.fails,
  unexpected: (outcome) => outcome.fails || outcome.nowPasses,
  now_passes: (outcome) => outcome.nowPasses,
  failing: (outcome) => outcome.failing,
  known: (outcome) => outcome.known !== null && !outcome.nowPasses,
  together: (outcome) => outcome.failsAlone === "",
  repeats: (outcome) => Boolean(outcome.failsAlone),
};

const searchWords = (state) => searchable(state.search).split(/\s+/).filter(Boolean);

// A word has to start where one does, so that ADD does not find "padding".
function wordPattern(word) {
  return new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
}

// The search, type, set and runtime say which results there are. Of those, the verdict and the change pick the wanted.
function makeFilter(report, state) {
  const words = searchWords(state).map((word) => ({ word, pattern: wordPattern(word) }));
  const columns = [...report.runtimes.keys()].filter((i) => !state.runtime || report.runtimes[i] === state.runtime);
  const hasVerdict = VERDICTS[state.verdict] ?? ((outcome) => !state.verdict || outcome.status === state.verdict);
  const hasChange = (change) => !state.change || (Boolean(change) && ["changed", change.kind].includes(state.change));
  return {
    columns,
    picks: Boolean(state.verdict || state.change),
    wanted: (item, column, outcome) => hasVerdict(outcome) && hasChange(item.changes?.[column]),
    each(visit) {
      for (const item of report.cases) {
        if ((state.type && item.type !== state.type) || (state.set && item.set !== state.set)) continue;
        const lacking = words.filter(({ word, pattern }) => word !== item.id && !pattern.test(item.searched));
        for (const column of columns) {
          const outcome = item.outcomes[column] ?? (state.change && item.changes?.[column] && report.removed);
          if (outcome && lacking.every(({ pattern }) => pattern.test(outcome.searched))) visit(item, column, outcome);
        }
      }
    },
  };
}

// The wanted results. `seenAs` gives the outcome to go by, or nothing to pass one over.
function wantedResults(filter, seenAs = (item, column, outcome) => outcome) {
  const results = [];
  filter.each((item, column, own) => {
    const outcome = seenAs(item, column, own);
    if (outcome && filter.wanted(item, column, outcome)) results.push({ item, column, outcome });
  });
  return results;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) entry(groups, key(item), Array).push(item);
  return groups;
}
