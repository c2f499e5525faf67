/** @file The page's mutable state. Controls update it, and displays watch it. */

import { buildLevelBands, originalLevels } from "#levels";
import { song } from "#song";

const levels = buildLevelBands(originalLevels);

export const state = {
  levels, // One band for each level, with the edits applied.
  level: levels[song.bestLevelIndex], // The current band.
  reference: null, // The band of the reference annotation that is shown.
  selectedType: null, // The section type whose repeats are highlighted.
  time: 0, // Playhead position in seconds.
  isPlaying: false,
  loop: null, // The section that is looped.
  walk: null, // The jukebox's RandomWalk, while it is on.
  jump: null, // The jukebox's last audible jump.
  viewport: { start: 0, span: song.duration, width: 1 }, // Visible time range in seconds, and its width in pixels.
  names: {}, // Names that the user typed, by `SectionType.nameKey`.
  palette: {}, // The theme's colors and font, for canvases.
  isEditing: false,
  cursor: 0, // A time in the section that the editor acts on. Seeking moves it, and playback does not.
  snap: "freely", // A key of SNAP_GRIDS.
  isDragging: false,
  canUndo: false,
  canRedo: false,
};

const watchers = [];

/**
 * Call a function now, and whenever one of some properties of the state changes.
 * @param {string[]} keys
 * @param {() => void} callback
 */
export function watchState(keys, callback) {
  watchers.push({ keys, callback });
  callback();
}

/**
 * Assign properties of the state, and call the watchers of those that changed.
 * @param {object} changes
 */
export function updateState(changes) {
  const changedKeys = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, callback } of watchers) {
    if (keys.some((key) => changedKeys.includes(key))) callback();
  }
}

/**
 * Convert a time to a position on the timeline.
 * @param {number} time - Seconds.
 * @returns {number} CSS pixels from the left edge.
 */
export const timeToX = (time) => ((time - state.viewport.start) / state.viewport.span) * state.viewport.width;

/**
 * Convert a position on the timeline to a time.
 * @param {number} x - CSS pixels from the left edge.
 * @returns {number} Seconds.
 */
export const xToTime = (x) => state.viewport.start + (x / state.viewport.width) * state.viewport.span;

/**
 * Test whether an interval overlaps the viewport.
 * @param {{start: number, end?: number}} interval - Seconds. Without `end` it is a point.
 * @returns {boolean}
 */
export const isInViewport = ({ start, end = start }) =>
  end > state.viewport.start && start < state.viewport.start + state.viewport.span;
