/** @file Rules that keep the levels consistent after an edit: their boundaries, functions and labels. */

import {
  findInterval,
  findSegment,
  findSegmentIndex,
  getInterval,
  hasBoundary,
  hasSegment,
  insertBoundary,
  shiftBoundary,
} from "#editor/segments";
import { originalLevels, SECTIONS_INDEX } from "#levels";
import { song } from "#song";

/** @typedef {import("#levels").Segment} Segment */

const EPSILON_SECONDS = 1e-6;

/**
 * Give every level finer than one a boundary. It replaces a boundary within `song.boundaryTolerance`, or else an
 * adjacent one at `oldTime`, unless the next coarser level also has that boundary.
 * @param {Segment[][]} levels
 * @param {number} levelIndex
 * @param {number} time - Seconds.
 * @param {number} [oldTime] - Where the boundary was, if it has been moved.
 * @returns {Segment[][]}
 */
export function propagateBoundary(levels, levelIndex, time, oldTime) {
  const result = levels.slice(0, levelIndex + 1);
  for (const level of levels.slice(levelIndex + 1)) {
    const { start, end } = findInterval(level, time);
    const getDistance = (boundary) => Math.abs(boundary - time);
    const movable = [start, end]
      .filter((boundary) => boundary < song.duration && !hasBoundary(result.at(-1), boundary))
      .sort((first, second) => getDistance(first) - getDistance(second));
    const replaced =
      movable.find((boundary) => getDistance(boundary) <= song.boundaryTolerance) ??
      movable.find((boundary) => boundary === oldTime);
    if (start === time) result.push(level);
    else if (replaced === undefined) result.push(insertBoundary(level, time));
    else result.push(shiftBoundary(level, replaced, time));
  }
  return result;
}

/** Give each segment of a coarse `level` the function that its `sections` share, apart from silence, or else none. */
function aggregateFunctions(level, sections) {
  return level.map((segment, index) => {
    const { start, end } = getInterval(level, index);
    const contained = sections.slice(
      findSegmentIndex(sections, start),
      findSegmentIndex(sections, end - EPSILON_SECONDS) + 1,
    );
    const audible = contained.filter((section) => section.function !== "silence");
    const members = audible.length > 0 ? audible : contained;
    if (members.some((section) => section.function !== members[0].function)) {
      return { ...segment, function: "", functionConfidence: null };
    }
    const confidences = members.map((section) => section.functionConfidence);
    const functionConfidence = confidences.includes(null) ? null : Math.min(...confidences);
    return { ...segment, function: members[0].function, functionConfidence };
  });
}

/** Give a segment of a fine `level` its parent's function if the edit changed that function at both of its ends. */
function inheritFunctions(level, oldParents, newParents) {
  const hasChanged = (time) => findSegment(oldParents, time).function !== findSegment(newParents, time).function;
  return level.map((segment, index) => {
    const { start, end } = getInterval(level, index);
    if (!hasChanged(start) || !hasChanged(end - EPSILON_SECONDS)) return segment;
    const parent = findSegment(newParents, start);
    return { ...segment, function: parent.function, functionConfidence: parent.functionConfidence };
  });
}

/** Convert 0, 1, ..., 25, 26 to "A", "B", ..., "Z", "AA". */
const indexToLetters = (index) =>
  (index < 26 ? "" : indexToLetters(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));

/**
 * Generate the first unused label.
 * @param {string|undefined} parent - With "B" the labels are B1, B2 and so on. Without it they are A to Z, then AA.
 * @param {(label: string) => boolean} isUsed
 * @returns {string}
 */
export function generateLabel(parent, isUsed) {
  for (let index = 0; ; index++) {
    const label =
      parent === undefined ? indexToLetters(index) : `${parent}${/\d$/.test(parent) ? "." : ""}${index + 1}`;
    if (!isUsed(label)) return label;
  }
}

/** Relabel the segments whose parent has changed type: B1 inside a C becomes C3, say, and B1 again inside a B. */
function relabelChildren(level, sections, originalLevel) {
  const getKey = (parent, segment) => JSON.stringify([parent, segment.origin ?? segment.label]);
  const labels = new Map(
    [...originalLevel, ...level].map((segment) => [getKey(segment.parent, segment), segment.label]),
  );
  return level.map((segment, index) => {
    const parent = findSegment(sections, segment.start).label;
    if (parent === segment.parent) return segment;
    const key = getKey(parent, segment);
    if (!labels.has(key)) {
      const usedLabels = new Set(labels.values());
      const isWholeSection = hasSegment(sections, getInterval(level, index));
      labels.set(key, isWholeSection ? parent : generateLabel(parent, (label) => usedLabels.has(label)));
    }
    return { ...segment, parent, label: labels.get(key), origin: segment.origin ?? segment.label };
  });
}

/**
 * Derive the other levels' functions, and the finer levels' labels, from the sections level, which is not changed.
 * @param {Segment[][]} oldLevels - Before the edit.
 * @param {Segment[][]} newLevels - After the edit.
 * @returns {Segment[][]} `newLevels` itself if no level is named, because such levels are not nested.
 */
export function reconcileLevels(oldLevels, newLevels) {
  const sections = newLevels[SECTIONS_INDEX];
  if (!sections) return newLevels;
  const result = [...newLevels.slice(0, SECTIONS_INDEX).map((level) => aggregateFunctions(level, sections)), sections];
  for (let index = SECTIONS_INDEX + 1; index < newLevels.length; index++) {
    const level = inheritFunctions(newLevels[index], oldLevels[index - 1], result[index - 1]);
    result.push(relabelChildren(level, sections, originalLevels[index]));
  }
  return result;
}
