/** @file The edits, as pure functions from levels to new levels. Levels that were nested stay nested. */

import { propagateBoundary, reconcileLevels } from "#editor/nesting";
import {
  findInterval,
  findSegment,
  findSegmentIndex,
  getInterval,
  hasBoundary,
  hasSegment,
  insertBoundary,
  shiftBoundary,
  updateSegment,
} from "#editor/segments";
import { originalLevels } from "#levels";
import { containsTime, song } from "#song";

/**
 * @typedef {object} Edit - A stored record, so its field names and kinds must not change. An edit that does not fit
 *   the levels, as when another tab has just changed them, has no effect.
 * @property {"move"|"split"|"merge"|"retype"|"function"|"typeFunction"|"keep"|"reset"} kind
 * @property {number} level - Index of the edited level.
 * @property {number} time - The start of the edited segment, or where to split, in seconds.
 * @property {number} [to] - For "move", the new start.
 * @property {string} [label] - For "retype", the new label.
 * @property {string} [function] - For "function" and "typeFunction", the new function.
 */

/** Apply `transform(level, index)` to the level at `levelIndex` and to all coarser ones. */
const mapCoarserLevels = (levels, levelIndex, transform) =>
  levels.map((level, index) => (index <= levelIndex ? transform(level, index) : level));

/** Set the confidence of the boundary at `time` to 1, on every level that has it. */
const confirmBoundary = (levels, time) =>
  levels.map((level) => (hasBoundary(level, time) ? updateSegment(level, time, { confidence: 1 }) : level));

/** Apply `transform(segment)` to the edited segment, to those inside it, and to coarser ones with the same interval. */
function mapNestedSegments(levels, { level: levelIndex, time }, transform) {
  const interval = findInterval(levels[levelIndex], time);
  return levels.map((level, index) => {
    if (index < levelIndex && !hasSegment(level, interval)) return level;
    return level.map((segment) => (containsTime(interval, segment.start) ? transform(segment) : segment));
  });
}

function moveBoundary(levels, { level: levelIndex, time, to }) {
  const edited = levels[levelIndex];
  const index = findSegmentIndex(edited, time);
  if (index < 1 || !hasBoundary(edited, time) || to === time) return levels;
  if (to <= edited[index - 1].start || to >= getInterval(edited, index).end) return levels;
  const moved = mapCoarserLevels(levels, levelIndex, (level) => shiftBoundary(level, time, to));
  return confirmBoundary(propagateBoundary(moved, levelIndex, to, time), to);
}

function splitSegment(levels, { level: levelIndex, time }) {
  if (hasBoundary(levels[levelIndex], time) || time >= song.duration) return levels;
  const split = levels.with(levelIndex, insertBoundary(levels[levelIndex], time));
  return confirmBoundary(propagateBoundary(split, levelIndex, time), time);
}

/** Remove the boundary at `time`. The longer of its two segments absorbs the shorter, on the coarser levels too. */
function mergeSegments(levels, { level: levelIndex, time }) {
  const edited = levels[levelIndex];
  const index = findSegmentIndex(edited, time);
  if (index < 1 || !hasBoundary(edited, time)) return levels;
  const { start } = edited[index - 1];
  const { end } = getInterval(edited, index);
  const newTime = end - time > time - start ? start : end;
  const { confidence } = findSegment(edited, newTime);
  return mapCoarserLevels(levels, levelIndex, (level) => shiftBoundary(level, time, newTime, confidence));
}

/**
 * Change a segment's label. It copies its function, and its labels on coarser levels with the same interval, from
 * another segment of that type: a current one, or else an original one.
 */
function retypeSegment(levels, { level: levelIndex, time, label }) {
  if (findSegment(levels[levelIndex], time).label === label) return levels;
  const interval = findInterval(levels[levelIndex], time);
  const findTemplate = (candidates) => candidates[levelIndex].find((segment) => segment.label === label);
  const templateLevels = findTemplate(levels) ? levels : originalLevels;
  const template = findTemplate(templateLevels);
  return mapCoarserLevels(levels, levelIndex, (level, index) => {
    if (!hasSegment(level, interval)) return level;
    if (!template) {
      const isWholeSong = level.length === 1 && index < levelIndex;
      return isWholeSong ? level : updateSegment(level, time, { label, origin: undefined });
    }
    const source = findSegment(templateLevels[index], template.start);
    return updateSegment(level, time, {
      label: source.label,
      parent: source.parent,
      origin: source.origin,
      function: template.function,
      functionConfidence: template.functionConfidence,
    });
  });
}

function setSegmentFunction(levels, edit) {
  const changes = { function: edit.function, functionConfidence: edit.function ? 1 : null };
  return mapNestedSegments(levels, edit, (segment) => ({ ...segment, ...changes }));
}

/** Set the function of every segment that has the edited segment's label. */
function setTypeFunction(levels, edit) {
  const { label } = findSegment(levels[edit.level], edit.time);
  const repeats = levels[edit.level].filter((segment) => segment.label === label);
  return repeats.reduce((result, { start }) => setSegmentFunction(result, { ...edit, time: start }), levels);
}

/** Set the confidences of a segment's start and function to 1. */
function confirmSegment(levels, edit) {
  const confirmedFunction = findSegment(levels[edit.level], edit.time).function;
  return mapNestedSegments(confirmBoundary(levels, edit.time), edit, (segment) =>
    confirmedFunction && segment.function === confirmedFunction ? { ...segment, functionConfidence: 1 } : segment,
  );
}

const EDIT_HANDLERS = {
  move: moveBoundary,
  split: splitSegment,
  merge: mergeSegments,
  retype: retypeSegment,
  function: setSegmentFunction,
  typeFunction: setTypeFunction,
  keep: confirmSegment,
};

/**
 * Apply an edit.
 * @param {import("#levels").Segment[][]} levels - Not modified.
 * @param {Edit} edit
 * @returns {import("#levels").Segment[][]} `levels` itself if the edit has no effect.
 */
export function applyEdit(levels, edit) {
  if (edit.kind === "reset") return originalLevels;
  const editedLevels = EDIT_HANDLERS[edit.kind](levels, edit);
  return editedLevels === levels ? levels : reconcileLevels(levels, editedLevels);
}
