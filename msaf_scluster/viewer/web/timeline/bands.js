/** @file A band of sections for each level and for the reference. A click plays a section. */

import { playSection } from "#audio/player";
import { getElement, isRepeatedClick } from "#dom";
import { hasDoubtfulStart, isGeneratedLabel, SECTIONS_INDEX } from "#levels";
import { describeSection, formatBarCount, formatFunction, formatTempo } from "#section-text";
import { findSection, song } from "#song";
import { isInViewport, state, timeToX, updateState, watchState, xToTime } from "#state";
import { capitalizeText, joinDetails } from "#text-formatting";
import { rows } from "#timeline/band-layout";
import { buildFont, resetCanvas } from "#timeline/canvas";
import { selectLevel } from "#timeline/level-selector";
import { findNamedFunction, getCustomName, getTypeName } from "#type-names";

const BADGE_RADIUS = 6; // Pixels, of the question mark on a doubtful boundary.
// Finer levels show no functions, and show doubtful boundaries only in the editor.
const MAX_DETAILED_LEVEL_INDEX = Math.max(SECTIONS_INDEX, song.bestLevelIndex);
const canvas = getElement("bands");

const fitsWidth = (context, text, width) => context.measureText(text).width <= width;

/** Truncate `text` to `width` pixels, with an ellipsis if more than three characters remain. */
function truncateText(context, text, width) {
  if (width < 5) return "";
  if (fitsWidth(context, text, width)) return text;
  const characters = [...text].slice(0, width / 3);
  const joinCharacters = () => characters.join("") + (characters.length > 3 ? "…" : "");
  while (characters.length > 0 && !fitsWidth(context, joinCharacters(), width)) characters.pop();
  return joinCharacters();
}

/** Get a section's function as its row shows it, or "". */
function getShownFunction({ role, band }, section) {
  const isShown = (role === "current" && band.index <= MAX_DETAILED_LEVEL_INDEX) || band.index === SECTIONS_INDEX;
  return isShown ? formatFunction(section) : "";
}

/** Choose the main text that fits `width` pixels. A generated label is never truncated: B would not mean B2. */
function chooseMainText(context, title, label, width) {
  const text = truncateText(context, title, width);
  const isLegible = text === title || text.endsWith("…");
  if (text && (isLegible || !isGeneratedLabel(label))) return text;
  return fitsWidth(context, label, width) ? label : "";
}

/** Choose the second line that fits `width` pixels, by omitting details from the end. */
function chooseDetailText(context, details, width) {
  const remaining = details.filter(Boolean);
  while (remaining.length > 0 && !fitsWidth(context, joinDetails(remaining), width)) remaining.pop();
  return joinDetails(remaining);
}

/** Draw a section's name, function or label centered on (x, y), and on the current row a line of details. */
function drawSectionText(context, row, section, { x, y, width }) {
  const { label } = section;
  const isCurrent = row.role === "current";
  const name = getCustomName(section.type);
  const functionText = getShownFunction(row, section);
  const title = name || capitalizeText(functionText);
  context.font = isCurrent ? buildFont(14, 650) : buildFont(row.role === "other" ? 10.5 : 12, 500);
  if (isCurrent && !fitsWidth(context, title || label, width)) context.font = buildFont(11, 650);
  const mainText = chooseMainText(context, title, label, width);
  if (!mainText) return;
  const mainFont = context.font;
  context.font = buildFont(10.5, 400);
  const details = [
    isGeneratedLabel(label) && mainText.toLowerCase() !== label.toLowerCase() && label,
    name && findNamedFunction(name) !== functionText && functionText,
    formatBarCount(section),
    formatTempo(section),
  ];
  const detailText = isCurrent ? chooseDetailText(context, details, width) : "";
  if (detailText) context.fillText(detailText, x, y + 9);
  context.font = mainFont;
  context.fillText(mainText, x, detailText ? y - 6 : y + 0.5);
}

function drawSection(context, row, section) {
  const isCurrent = row.role === "current";
  const left = Math.max(timeToX(section.start), -8);
  const fullWidth = Math.min(timeToX(section.end), state.viewport.width + 8) - left;
  const width = fullWidth - Math.min(isCurrent ? 2 : 1, fullWidth / 4);
  const top = row.top + row.margin;
  const height = row.height - 2 * row.margin;
  const outline = new Path2D();
  outline.roundRect(left, top, width, height, row.role === "other" ? 3 : 6);
  context.fillStyle = section.type.color;
  context.globalAlpha = row.role === "other" ? 0.8 : 1;
  context.fill(outline);
  context.fillStyle = song.textColor;
  context.globalAlpha = 1;
  drawSectionText(context, row, section, { x: left + width / 2, y: top + height / 2, width: width - 1.5 });
  const isOutlined =
    state.isEditing && isCurrent
      ? section === findSection(row.band, state.cursor)
      : section.type === state.selectedType;
  if (!isOutlined) return;
  context.strokeStyle = state.palette.text;
  context.lineWidth = 2;
  context.stroke(outline);
}

/** Draw a handle on the start of the section under the editor's cursor. */
function drawDragHandle(context, { band, top, height }) {
  const { start } = findSection(band, state.cursor);
  if (start === 0) return;
  context.fillStyle = state.palette.text;
  context.beginPath();
  context.roundRect(timeToX(start) - 3.5, top + height / 2 - 11, 6, 22, 3);
  context.fill();
}

/** Draw a question mark on each doubtful boundary, unless the sections are too narrow. */
function drawBoundaryBadges(context, { band, top, margin }) {
  const visibleSections = band.sections.filter(isInViewport);
  if (visibleSections.length * 2 * BADGE_RADIUS > state.viewport.width) return;
  context.font = buildFont(9.5, 700);
  context.strokeStyle = state.palette.muted;
  context.lineWidth = 1;
  const y = top + margin + BADGE_RADIUS - 3;
  for (const section of visibleSections.filter(hasDoubtfulStart)) {
    const x = timeToX(section.start) - 1;
    context.fillStyle = state.palette.card;
    context.beginPath();
    context.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
    context.fillStyle = state.palette.text;
    context.fillText("?", x, y + 0.5);
  }
}

function drawBands() {
  const { context } = resetCanvas(canvas);
  context.textAlign = "center";
  for (const row of rows) {
    for (const section of row.band.sections) {
      if (!section.type.isGap && isInViewport(section)) drawSection(context, row, section);
    }
    if (row.role !== "current") continue;
    if (state.isEditing) drawDragHandle(context, row);
    if (state.isEditing || row.band.index <= MAX_DETAILED_LEVEL_INDEX) drawBoundaryBadges(context, row);
  }
}

/** Find the section under a pointer event, or undefined in a gap. */
function findPointedSection({ offsetX, offsetY }) {
  const { band } = rows.findLast(({ top }) => top <= offsetY) ?? rows[0];
  const section = findSection(band, xToTime(offsetX));
  return section.type.isGap ? undefined : section;
}

canvas.addEventListener("click", (event) => {
  // The first click of a double click may have rearranged the rows under the pointer.
  const section = isRepeatedClick(event) ? undefined : findPointedSection(event);
  if (!section) return;
  if (section.type.band !== state.reference) selectLevel(section.type.band.index);
  playSection(section);
});
canvas.addEventListener("pointermove", (event) => {
  const section = findPointedSection(event);
  canvas.title = section ? describeSection(section) : "";
});
getElement("clear-selection").addEventListener("click", () => updateState({ selectedType: null }));

watchState(["selectedType", "names"], () => {
  getElement("clear-selection").hidden = !state.selectedType;
  if (state.selectedType) getElement("selection").textContent = `Repeats of ${getTypeName(state.selectedType)}`;
});
watchState(["level", "reference", "viewport", "names", "palette", "selectedType", "isEditing", "cursor"], drawBands);
