/** @file Pure operations on one level, which is a list of segments. All times are in seconds. */

import { searchLastIndex, song } from "#song";

/** @typedef {import("#levels").Segment} Segment */

/**
 * Find the index of the segment that contains a time.
 * @param {Segment[]} level
 * @param {number} time
 * @returns {number}
 */
export const findSegmentIndex = (level, time) => searchLastIndex(level.length, (index) => level[index].start <= time);

/**
 * Find the segment that contains a time.
 * @param {Segment[]} level
 * @param {number} time
 * @returns {Segment}
 */
export const findSegment = (level, time) => level[findSegmentIndex(level, time)];

/**
 * Get the start and the end of a segment.
 * @param {Segment[]} level
 * @param {number} index
 * @returns {{start: number, end: number}}
 */
export const getInterval = (level, index) => ({
  start: level[index].start,
  end: level[index + 1]?.start ?? song.duration,
});

/**
 * Get the start and the end of the segment that contains a time.
 * @param {Segment[]} level
 * @param {number} time
 * @returns {{start: number, end: number}}
 */
export const findInterval = (level, time) => getInterval(level, findSegmentIndex(level, time));

/**
 * Test whether a segment starts at exactly this time.
 * @param {Segment[]} level
 * @param {number} time
 * @returns {boolean}
 */
export const hasBoundary = (level, time) => findSegment(level, time).start === time;

/**
 * Test whether one segment covers exactly this interval.
 * @param {Segment[]} level
 * @param {{start: number, end: number}} interval
 * @returns {boolean}
 */
export const hasSegment = (level, { start, end }) =>
  hasBoundary(level, start) && findInterval(level, start).end === end;

/**
 * Assign properties of the segment that contains a time.
 * @param {Segment[]} level
 * @param {number} time
 * @param {Partial<Segment>} changes
 * @returns {Segment[]}
 */
export function updateSegment(level, time, changes) {
  const index = findSegmentIndex(level, time);
  return level.with(index, { ...level[index], ...changes });
}

/**
 * Split the segment that contains a time into two equal in all but their starts.
 * @param {Segment[]} level
 * @param {number} time
 * @returns {Segment[]}
 */
export function insertBoundary(level, time) {
  const index = findSegmentIndex(level, time);
  return level.toSpliced(index + 1, 0, { ...level[index], start: time });
}

/**
 * Move a boundary. If it reaches a neighboring boundary, the segment between them is removed.
 * @param {Segment[]} level
 * @param {number} oldTime
 * @param {number} newTime
 * @param {?number} [confidence] - Of the moved boundary.
 * @returns {Segment[]} `level` itself if it has no boundary at `oldTime`, or if `newTime` is beyond a neighbor.
 */
export function shiftBoundary(level, oldTime, newTime, confidence) {
  const index = findSegmentIndex(level, oldTime);
  if (index < 1 || !hasBoundary(level, oldTime)) return level;
  if (newTime < level[index - 1].start || newTime > getInterval(level, index).end) return level;
  const shifted = level.with(index, { ...level[index], start: newTime, confidence });
  return shifted.filter(({ start }, position) => start < getInterval(shifted, position).end);
}
