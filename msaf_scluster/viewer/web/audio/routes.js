/** @file The orders in which the recording can be played. */

import { findBeatIndex, song } from "#song";

/**
 * @callback Route - Chooses what to play next. It is called at the `end` of its previous result.
 * @param {number} time - The position that playback has reached, in seconds.
 * @returns {?{start: number, end: number, isAligned?: boolean}} The next interval, or null to stop. If `start` is not
 *   `time`, playback jumps: to exactly `start` if `isAligned`, and else to the best matching sample near it.
 */

const TAIL_SECONDS = 0.05; // Played past the end, because each block stops one crossfade before its end time.

/** @type {Route} Play to the end of the recording. */
export const linearRoute = (time) => (time < song.duration ? { start: time, end: song.duration + TAIL_SECONDS } : null);

/**
 * Create a route that repeats an interval.
 * @param {{start: number, end: number}} interval
 * @returns {Route}
 */
export function createLoopRoute({ start, end }) {
  return (time) => ({ start: time < end ? time : start, end });
}

/**
 * Create a route that follows the jukebox's random walk, one beat at a time.
 * @param {import("#audio/random-walk").RandomWalk} walk
 * @returns {Route}
 */
export function createWalkRoute(walk) {
  return (time) => {
    const beat = time < song.duration ? findBeatIndex(time) : song.edges.length - 1;
    if (time < song.duration && time !== song.edges[beat]) return { start: time, end: song.edges[beat + 1] };
    const { target, shift } = walk.chooseBeat(beat);
    return { start: target === beat ? time : song.edges[target] + shift, end: song.edges[target + 1], isAligned: true };
  };
}
