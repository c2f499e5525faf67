/** @file Snapping of boundaries to bars or beats. All times are in seconds. */

import { clamp, song } from "#song";

/** The minimum length of a section, and the step of a move without a grid. */
export const MIN_SECTION_SECONDS = 0.05;
const MAX_SNAP_SECONDS = 3; // With no grid line this close, the music has no pulse there and times are not snapped.

/** @type {Record<string, number[]>} The grid lines of each snapping mode. */
export const SNAP_GRIDS = { bars: song.downbeats, beats: song.beats, freely: [] };

const roundToMilliseconds = (time) => Number(time.toFixed(3));

/**
 * Snap a time to the nearest grid line that is at least `MIN_SECTION_SECONDS` inside a range.
 * @param {number[]} grid
 * @param {number} time
 * @param {number} [rangeStart]
 * @param {number} [rangeEnd]
 * @returns {number|undefined} Undefined if there is no such line.
 */
export function snapTime(grid, time, rangeStart = -Infinity, rangeEnd = Infinity) {
  const minTime = rangeStart + MIN_SECTION_SECONDS;
  const maxTime = rangeEnd - MIN_SECTION_SECONDS;
  if (minTime > maxTime) return undefined;
  const clampedTime = clamp(time, minTime, maxTime);
  const getDistance = (line) => Math.abs(line - clampedTime);
  const nearbyLines = grid.filter((line) => getDistance(line) < MAX_SNAP_SECONDS);
  if (nearbyLines.length === 0) return roundToMilliseconds(clampedTime);
  const allowedLines = nearbyLines.filter((line) => minTime <= line && line <= maxTime);
  return allowedLines.sort((first, second) => getDistance(first) - getDistance(second))[0];
}

/**
 * Find the next grid line in a direction.
 * @param {number[]} grid
 * @param {number} time
 * @param {-1|1} direction
 * @returns {number} The line, or the time one `MIN_SECTION_SECONDS` away if none is near.
 */
export function findAdjacentGridLine(grid, time, direction) {
  const isCandidate = (line) =>
    direction * (line - time) > MIN_SECTION_SECONDS / 2 && Math.abs(line - time) < 2 * MAX_SNAP_SECONDS;
  const line = direction > 0 ? grid.find(isCandidate) : grid.findLast(isCandidate);
  return line ?? roundToMilliseconds(time + direction * MIN_SECTION_SECONDS);
}
