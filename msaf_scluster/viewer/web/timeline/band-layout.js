/** @file Which bands the timeline shows, their heights, and their titles in the gutter. */

import { createElement, getElement } from "#dom";
import { getLevelName } from "#levels";
import { song } from "#song";
import { state, watchState } from "#state";
import { capitalizeText } from "#text-formatting";

/**
 * @typedef {object} Row - The position of a band, in CSS pixels.
 * @property {import("#levels").Band} band
 * @property {"current"|"other"|"reference"} role
 * @property {number} top
 * @property {number} height
 * @property {number} margin - Empty space above and below the sections, included in `height`.
 */

const isTouchScreen = matchMedia("(pointer: coarse)").matches;
const ROW_HEIGHTS = isTouchScreen
  ? { current: 56, other: 44, reference: 44 }
  : { current: 48, other: song.levels.length > 16 ? 14 : 18, reference: 32 };
const ROW_MARGINS = { current: 4, other: isTouchScreen ? 3 : 1, reference: 3 };

/** @type {Row[]} From top to bottom. */
export const rows = [];

/** Test whether a level is shown. A touch screen's tall rows hold only the named levels, or else the adjacent ones. */
function isLevelShown({ index }) {
  const distance = Math.abs(index - state.level.index);
  if (!isTouchScreen || distance === 0) return true;
  return Object.keys(song.namedLevels).length > 0 ? getLevelName(index) !== undefined : distance === 1;
}

/** Create a row's title. The style sheet shows `data-short` instead of the text on a narrow screen. */
function createRowTitle({ band, role, height }) {
  const isReference = role === "reference";
  const text = isReference ? "Reference" : capitalizeText(getLevelName(band.index) ?? `level ${band.index}`);
  const title = createElement("div", { className: role, style: `height: ${height}px` });
  title.dataset.short = isReference ? "Ref" : band.index;
  title.append(createElement("span", { className: "level-name" }, text));
  return title;
}

function arrangeRows() {
  let totalHeight = 0;
  function addRow(band, role) {
    rows.push({ band, role, top: totalHeight, height: ROW_HEIGHTS[role], margin: ROW_MARGINS[role] });
    totalHeight += ROW_HEIGHTS[role];
  }
  rows.length = 0;
  for (const level of state.levels.filter(isLevelShown)) {
    addRow(level, level === state.level ? "current" : "other");
    if (level === state.level && state.reference) addRow(state.reference, "reference");
  }
  const { top, height } = rows.find(({ role }) => role === "current");
  getElement("bands").style.height = `${totalHeight}px`;
  getElement("drag-layer").style.bottom = `${totalHeight - top - height}px`;
  getElement("drag-layer").style.height = `${height}px`;
  getElement("gutter").replaceChildren(...rows.map(createRowTitle));
}

watchState(["level", "reference"], arrangeRows);
