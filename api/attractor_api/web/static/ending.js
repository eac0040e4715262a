// Where recall ended, in words.

const counted = (steps) => `${steps} step${steps === 1 ? "" : "s"}`;

export const patternName = ({ name, label }) => (label == null ? name : `${name} (class ${label})`);

/** A few words for under the picture, and a sentence. `ending` is that of path.json. */
export function describe(ending) {
  const [pattern, after] = [patternName(ending), `after ${counted(ending.steps)}`];
  const overlap = ending.overlap?.toFixed(2);
  const nearest = overlap ? ` The nearest is ${pattern}, with an overlap of ${overlap}.` : "";
  const key = `The cue is nearest to ${pattern}`;
  return {
    stored: [pattern, `Recall ended on a stored pattern ${after}: ${pattern}.`],
    filled: [
      `filled from ${pattern}`,
      `The masked pixels were filled in from the stored pattern ${pattern}.`,
    ],
    inverse: [
      `inverse of ${pattern}`,
      `Recall ended on the inverse of the stored pattern ${pattern}, ${after}.`,
    ],
    spurious: [
      "spurious state",
      `Recall ended ${after} in a spurious state, which is no stored pattern.${nearest}`,
    ],
    cycle: ["cycle", `Recall never ends: it is caught in a cycle between two states.${nearest}`],
    moving: [
      "still moving",
      `The state was still changing at the limit of ${counted(ending.steps)}.${nearest}`,
    ],
    settled: ["settled", `Recall settled ${after}. This model keeps no patterns to compare with.`],
    target: [`target of ${pattern}`, `${key}, and the memory recalled that key's target.`],
    missed: ["target missed", `${key}, but the answer is not that key's target.`],
    replayed: [
      `${counted(ending.steps)} from ${pattern}`,
      `${key}. The replay followed the sequence from there for ${counted(ending.steps)}, without a mistake.`,
    ],
    derailed: [
      `wrong at step ${ending.steps + 1}`,
      `${key}. The replay left the sequence at step ${ending.steps + 1}.`,
    ],
  }[ending.outcome];
}
