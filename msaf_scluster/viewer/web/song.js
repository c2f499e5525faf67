/** @file The analysis that `song_data.py` embeds in the page, and lookups by time. All times are in seconds. */

import { getElement } from "#dom";

export const song = JSON.parse(getElement("song").textContent);

/**
 * Decode base64 text.
 * @param {string} base64
 * @returns {Uint8Array}
 */
export function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/**
 * Limit a value to a closed range.
 * @param {number} value
 * @param {number} minimum
 * @param {number} maximum
 * @returns {number}
 */
export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

/**
 * Find the last index that satisfies a predicate, by binary search.
 * @param {number} count - Number of indices.
 * @param {(index: number) => boolean} predicate - True up to some index, and false after it.
 * @returns {number} The index, or 0 if there is none.
 */
export function searchLastIndex(count, predicate) {
  let low = 0;
  let high = count - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (predicate(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

/**
 * Find the interval that contains a value.
 * @param {number[]} edges - The n + 1 increasing edges of n intervals.
 * @param {number} value
 * @returns {number} Index of the interval. A value outside the edges gives the first or the last.
 */
export const findIntervalIndex = (edges, value) => searchLastIndex(edges.length - 1, (index) => edges[index] <= value);

/**
 * Find the beat that contains a time.
 * @param {number} time
 * @returns {number} Index into `song.edges`.
 */
export const findBeatIndex = (time) => findIntervalIndex(song.edges, time);

/**
 * Find the section of a band that contains a time.
 * @param {import("#levels").Band} band
 * @param {number} time
 * @returns {import("#levels").Section}
 */
export const findSection = (band, time) => band.sections[findIntervalIndex(band.times, time)];

/**
 * Test whether a half-open interval contains a time.
 * @param {{start: number, end: number}} interval
 * @param {number} time
 * @returns {boolean}
 */
export const containsTime = ({ start, end }, time) => start <= time && time < end;
