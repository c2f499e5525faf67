/** @file Formatting of times, numbers and words. */

const TIME_TOLERANCE_SECONDS = 0.05; // A time this close below a whole second is shown as that second.

/**
 * Format a position in the recording, with the same rounding as the terminal.
 * @param {number} seconds
 * @returns {string} "m:ss", or "h:mm:ss" from one hour on.
 */
export function formatTime(seconds) {
  const wholeSeconds = Math.floor(seconds + TIME_TOLERANCE_SECONDS);
  const hours = Math.floor(wholeSeconds / 3600);
  const minutes = Math.floor(wholeSeconds / 60) % 60;
  const padDigits = (number) => String(number).padStart(2, "0");
  return `${hours > 0 ? `${hours}:${padDigits(minutes)}` : minutes}:${padDigits(wholeSeconds % 60)}`;
}

/**
 * Format a position in the recording to a hundredth of a second.
 * @param {number} seconds
 * @returns {string} Such as "1:02.50".
 */
export function formatExactTime(seconds) {
  const [wholeSeconds, hundredths] = seconds.toFixed(2).split(".");
  return `${formatTime(Number(wholeSeconds))}.${hundredths}`;
}

/**
 * Format a duration so that it cannot be mistaken for a position.
 * @param {number} seconds
 * @returns {string} Such as "48 s", "2 min 5 s" or "12 min".
 */
export function formatDuration(seconds) {
  const wholeSeconds = Math.round(seconds);
  if (wholeSeconds < 100) return `${wholeSeconds || seconds.toFixed(1)} s`;
  if (wholeSeconds < 600) return `${Math.floor(wholeSeconds / 60)} min ${wholeSeconds % 60} s`;
  return `${Math.round(wholeSeconds / 60)} min`;
}

/**
 * Format a count with its noun.
 * @param {number} count
 * @param {string} noun - In the singular.
 * @returns {string} Such as "1 bar" or "8 bars".
 */
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Format a probability.
 * @param {number} probability - From 0 to 1.
 * @returns {string} Such as "30%".
 */
export const formatPercentage = (probability) => `${Math.round(100 * probability)}%`;

/**
 * Join short texts with a separator.
 * @param {Array<string|false|null|undefined>} details - Falsy items are omitted.
 * @returns {string}
 */
export const joinDetails = (details) => details.filter(Boolean).join(" · ");

/**
 * Convert the first letter to upper case.
 * @param {string} text
 * @returns {string}
 */
export const capitalizeText = (text) => text.replace(/^./, (letter) => letter.toUpperCase());
