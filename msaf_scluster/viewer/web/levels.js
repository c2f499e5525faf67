/** @file Levels in their two forms: lists of segments, which edits transform, and bands, which the displays draw. */

import { findSection, song } from "#song";

/**
 * @typedef {object} Segment - One entry of a level. It ends where the next one starts.
 * @property {number} start - Seconds.
 * @property {string} label - The type's label.
 * @property {string} function - One of `song.functions`, or "".
 * @property {?number} confidence - Probability that `start` is a boundary.
 * @property {?number} functionConfidence - Probability that `function` is right.
 * @property {?number} tempo - Beats per minute.
 * @property {string} [parent] - Below the sections level, the label of the enclosing section.
 * @property {string} [origin] - The label that the segment had before its parent changed.
 */

/** @typedef {Segment & {end: number, type: SectionType}} Section */

/**
 * @typedef {object} SectionType - The sections of a band that share a label.
 * @property {string} label
 * @property {Band} band
 * @property {Section[]} sections
 * @property {string} color
 * @property {string} [identity] - Equal for types that cover the same time, on any level and in any analysis.
 * @property {string} [nameKey] - The key of the type's name in `state.names`.
 * @property {boolean} [isGap] - In a reference, whether this is time without an annotation.
 */

/**
 * @typedef {object} Band - A level or a reference annotation.
 * @property {Section[]} sections
 * @property {SectionType[]} types
 * @property {number[]} times - The boundaries, from 0 to the duration.
 * @property {number} [index] - Index of the level. A reference has none.
 * @property {number[]} [ranks] - Number of eigenvectors that the similarity matrix uses in each piece.
 */

const SUBTYPE_WHITE_FRACTIONS = [0.45, 0.2, 0.6, 0.3];

/** Index of the sections level, whose labels the finer levels extend (B1, B2). Infinity if no level is named. */
export const SECTIONS_INDEX = song.namedLevels.sections ?? Infinity;

/** @type {Segment[][]} The levels before any edit. */
export const originalLevels = song.levels.map(({ sections }) => sections);

/**
 * Test whether a label was generated, such as "B" or "B2", and not read from a user's annotation.
 * @param {string} label
 * @returns {boolean}
 */
export const isGeneratedLabel = (label) => /^([A-Z]{1,2}|silence)[\d.]*$/.test(label);

/**
 * Build a band from segments.
 * @param {Segment[]} segments
 * @param {(segment: Segment) => object} describeType - Gives a type's other properties from its first segment.
 * @param {object} [properties] - Other properties of the band.
 * @returns {Band}
 */
export function buildBand(segments, describeType, properties) {
  const band = { ...properties, times: [...segments.map(({ start }) => start), song.duration] };
  const types = new Map();
  band.sections = segments.map((segment, index) => {
    const { label } = segment;
    if (!types.has(label)) types.set(label, { label, band, sections: [], ...describeType(segment) });
    const section = { ...segment, end: band.times[index + 1], type: types.get(label) };
    section.type.sections.push(section);
    return section;
  });
  band.types = [...types.values()];
  return band;
}

/**
 * Create a function that returns, one for each call, the colors that some types do not use.
 * @param {{color: string}[]} types
 * @returns {() => string}
 */
export function createColorAllocator(types) {
  const unusedColors = song.colors.filter((color) => !types.some((type) => type.color === color));
  const colors = unusedColors.length > 0 ? unusedColors : song.colors;
  let callCount = 0;
  return () => colors[callCount++ % colors.length];
}

/** Mix a "#rrggbb" color with a fraction of white. */
function lightenColor(color, fraction) {
  const channels = color.match(/\w\w/g).map((hex) => Math.round(parseInt(hex, 16) * (1 - fraction) + 255 * fraction));
  return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

/**
 * Get the identity of a type that an edit created.
 * @param {string} label
 * @returns {string}
 */
export const getNewTypeIdentity = (label) => `${song.analysis}:${label}`;

/**
 * Build the band of level `index`. An original type keeps its color, and a new subtype gets a tint of its parent's.
 *
 * A `nameKey` extends the identity where that alone could belong to another type: with the label if an annotation
 * supplied it, and with the origin if the label was assigned by an edit of the parent.
 */
function buildLevelBand(segments, index, sectionsBand) {
  const { types, ranks } = song.levels[index];
  const allocateColor = createColorAllocator(types);
  const originalTypes = new Map(types.map((type) => [type.label, type]));
  let subtypeCount = 0;

  function describeType({ label, start, origin }) {
    if (originalTypes.has(label)) {
      const { color, identity } = originalTypes.get(label);
      return { color, identity, nameKey: isGeneratedLabel(label) ? identity : `${identity}:${label}` };
    }
    const sectionType = sectionsBand && findSection(sectionsBand, start).type;
    if (sectionType?.label === label) {
      return { color: sectionType.color, identity: sectionType.identity, nameKey: sectionType.nameKey };
    }
    const identity = getNewTypeIdentity(label);
    if (index <= SECTIONS_INDEX) return { color: allocateColor(), identity, nameKey: identity };
    const whiteFraction = SUBTYPE_WHITE_FRACTIONS[subtypeCount++ % SUBTYPE_WHITE_FRACTIONS.length];
    const nameKey = origin === undefined ? identity : `${identity}:${origin}`;
    return { color: lightenColor(sectionType.color, whiteFraction), identity, nameKey };
  }

  return buildBand(segments, describeType, { index, ranks });
}

/**
 * Build a band for each level.
 * @param {Segment[][]} levels
 * @returns {Band[]}
 */
export function buildLevelBands(levels) {
  const sectionsBand = levels[SECTIONS_INDEX] && buildLevelBand(levels[SECTIONS_INDEX], SECTIONS_INDEX);
  return levels.map((segments, index) =>
    index === SECTIONS_INDEX ? sectionsBand : buildLevelBand(segments, index, sectionsBand),
  );
}

/**
 * Get the name of a level. If several names refer to it, "sections" takes precedence.
 * @param {number} index
 * @returns {string|undefined} "parts", "sections" or "phrases".
 */
export function getLevelName(index) {
  if (index === SECTIONS_INDEX) return "sections";
  return Object.keys(song.namedLevels).find((name) => song.namedLevels[name] === index);
}

/**
 * Test whether the confidence in a section's start is below the threshold.
 * @param {Section} section
 * @returns {boolean}
 */
export const hasDoubtfulStart = ({ start, confidence }) =>
  start > 0 && confidence !== null && confidence < song.minBoundaryConfidence;

/**
 * Test whether the confidence in a section's function is below the threshold. Only the sections level is tested,
 * because the other levels derive their functions from it.
 * @param {Section} section
 * @returns {boolean}
 */
export const hasDoubtfulFunction = ({ type, functionConfidence }) =>
  type.band.index === SECTIONS_INDEX && functionConfidence !== null && functionConfidence < song.minFunctionConfidence;
