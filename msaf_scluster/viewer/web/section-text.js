/** @file Descriptions of a section, shared by the timeline, the section list and the editor. */

import { hasDoubtfulFunction, hasDoubtfulStart } from "#levels";
import { findIntervalIndex, song } from "#song";
import { formatCount, formatPercentage, formatTime, joinDetails } from "#text-formatting";
import { getTypeName } from "#type-names";

const barEdges = [-Infinity, ...song.downbeats, Infinity];
const HALF_BEAT_SECONDS = 30 / (song.tempo ?? 120);

/** Count the downbeats before `time`. One that is less than half a beat earlier counts as simultaneous. */
const countDownbeatsBefore = (time) => findIntervalIndex(barEdges, time - HALF_BEAT_SECONDS);

/**
 * Format a section's length in bars.
 * @param {import("#levels").Section} section
 * @returns {string} Such as "8 bars", or "" if it has no downbeat.
 */
export function formatBarCount({ start, end }) {
  const barCount = countDownbeatsBefore(end) - countDownbeatsBefore(start);
  return barCount > 0 ? formatCount(barCount, "bar") : "";
}

/**
 * Format a section's tempo, if the sections of the recording differ in tempo.
 * @param {import("#levels").Section} section
 * @returns {string} Such as "96 bpm", or "".
 */
export const formatTempo = ({ tempo }) => (song.hasTempoRange && tempo ? `${Math.round(tempo)} bpm` : "");

/**
 * Format a section's function, with a question mark if it is doubtful.
 * @param {import("#levels").Section} section
 * @returns {string} Such as "chorus" or "bridge?", or "".
 */
export const formatFunction = (section) => section.function + (hasDoubtfulFunction(section) ? "?" : "");

/**
 * Describe a section in one line.
 * @param {import("#levels").Section} section
 * @returns {string} Its name, times, function, length, tempo and any low confidence.
 */
export function describeSection(section) {
  return joinDetails([
    `${getTypeName(section.type)}: ${formatTime(section.start)} to ${formatTime(section.end)}`,
    section.function,
    formatBarCount(section),
    formatTempo(section),
    hasDoubtfulStart(section) && `doubtful start (${formatPercentage(section.confidence)} sure)`,
    hasDoubtfulFunction(section) && `doubtful function (${formatPercentage(section.functionConfidence)} sure)`,
  ]);
}
