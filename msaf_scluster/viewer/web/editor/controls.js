/** @file The editor's buttons and menus. They act on the section of the current level that contains the cursor. */

import { getPosition, playExcerpt, seekTo } from "#audio/player";
import { createOption, getElement, isRepeatedClick, setEnabled } from "#dom";
import { commitEdit, getBaseLevels, isEdited, stepHistory } from "#editor/history";
import { generateLabel } from "#editor/nesting";
import { findSegment } from "#editor/segments";
import { findAdjacentGridLine, MIN_SECTION_SECONDS, SNAP_GRIDS, snapTime } from "#editor/snapping";
import { getNewTypeIdentity, hasDoubtfulFunction, hasDoubtfulStart, originalLevels, SECTIONS_INDEX } from "#levels";
import { describeSection } from "#section-text";
import { findSection, song } from "#song";
import { isInViewport, state, updateState, watchState } from "#state";
import { readValue, storePreference } from "#storage";
import { capitalizeText, formatExactTime, formatTime } from "#text-formatting";
import { selectLevel } from "#timeline/level-selector";
import { getCustomName } from "#type-names";

const AUDITION_SECONDS = 4; // Played on each side of a boundary.
const HINT = "Drag a boundary to move it, or click a section to choose it.";
const SNAP_STORAGE_KEY = "snap";
const SNAP_TITLES = { bars: "By bars", beats: "By beats", freely: "Freely" };
const snapModes = Object.keys(SNAP_TITLES).filter((mode) => mode === "freely" || SNAP_GRIDS[mode].length > 0);
const hasConfidence = originalLevels[song.bestLevelIndex][0].confidence !== null;

const getCursorSection = () => findSection(state.level, state.cursor);
const isDoubtful = (section) => hasDoubtfulStart(section) || hasDoubtfulFunction(section);

/** Build an edit of the section under the cursor. `details` may override its `time`. */
const buildEdit = (kind, details) => ({ kind, level: state.level.index, time: getCursorSection().start, ...details });

function showStatus(text) {
  getElement("edit-status").textContent = text;
}

/** Commit an edit, move the cursor to it, and show `message`. */
function performEdit(kind, details, message) {
  const edit = buildEdit(kind, details);
  commitEdit(edit);
  updateState({ cursor: edit.to ?? edit.time });
  showStatus(message);
}

/**
 * Move a boundary of the current level.
 * @param {number} oldTime - Seconds.
 * @param {number} newTime - Seconds.
 */
export function moveBoundary(oldTime, newTime) {
  performEdit("move", { time: oldTime, to: newTime }, `Moved the start to ${formatExactTime(newTime)}.`);
}

/** Move the section's start to the next grid line (`direction` 1) or the previous one (-1). */
function nudgeBoundary(direction) {
  const section = getCursorSection();
  const { sections } = state.level;
  const previousSection = sections[sections.indexOf(section) - 1];
  const newTime = findAdjacentGridLine(SNAP_GRIDS[state.snap], section.start, direction);
  const shorterLength = Math.min(newTime - previousSection.start, section.end - newTime);
  if (shorterLength > MIN_SECTION_SECONDS / 2) moveBoundary(section.start, newTime);
  else showStatus("That would leave a section with no length. Merge removes a boundary.");
}

/**
 * Split a section of the current level at the nearest grid line.
 * @param {number} requestedTime - Seconds.
 */
export function splitSection(requestedTime) {
  const time = snapTime(SNAP_GRIDS[state.snap], requestedTime);
  const { start, end } = findSection(state.level, time);
  if (Math.min(time - start, end - time) < MIN_SECTION_SECONDS) {
    showStatus("There is a boundary here already. Put the playhead where the new section should start.");
  } else {
    performEdit("split", { time }, `Split at ${formatExactTime(time)}.`);
  }
}

function auditionBoundary({ start }) {
  playExcerpt(start - AUDITION_SECONDS, start + AUDITION_SECONDS);
  updateState({ cursor: start });
}

/**
 * Open the editor, and play across the start of the next section with a doubtful start or function. Wraps around.
 * @param {-1|1} direction - -1 goes backwards.
 */
export function visitDoubtfulSection(direction) {
  updateState({ isEditing: true });
  const sections = state.level.sections.filter(isDoubtful);
  if (direction < 0) sections.reverse();
  const section = sections.find(({ start }) => direction * (start - state.cursor) > 0) ?? sections[0];
  if (section) auditionBoundary(section);
  else showStatus(hasConfidence ? "Nothing on this level is in doubt." : "This analysis has no confidence values.");
}

/** Undo (`direction` -1) or redo (1) an edit, and bring it into view. */
function navigateHistory(direction) {
  const edit = stepHistory(direction);
  if (!edit) return;
  selectLevel(edit.level);
  const time = direction > 0 ? (edit.to ?? edit.time) : edit.time;
  if (!isInViewport({ start: time, end: time + MIN_SECTION_SECONDS })) seekTo(time);
  updateState({ cursor: time });
  showStatus(direction < 0 ? "Undone." : "Redone.");
}

/**
 * Create the options of the type menu: the level's types with the section's parent, and then one new type.
 *
 * They come from the levels before any consecutive retypes of the section, so they stay the same while a key cycles
 * through them. A new type never reuses a label that has a stored name, because undo can restore that type.
 */
function createTypeOptions(section) {
  const { index, types } = state.level;
  const baseLevels = getBaseLevels(buildEdit("retype"));
  const { parent } = findSegment(baseLevels[index], section.start);
  const getSegments = (levelIndex) => [...(originalLevels[levelIndex] ?? []), ...(baseLevels[levelIndex] ?? [])];
  const usedLabels = new Set([...getSegments(index), ...getSegments(SECTIONS_INDEX)].map(({ label }) => label));
  const newLabel = generateLabel(parent, (label) => usedLabels.has(label) || state.names[getNewTypeIdentity(label)]);
  const siblingLabels = getSegments(index)
    .filter((segment) => segment.parent === parent)
    .map(({ label }) => label)
    .sort((first, second) => first.length - second.length || first.localeCompare(second, "en"));
  const names = new Map(types.map((type) => [type.label, getCustomName(type)]));
  return [...new Set([...siblingLabels, section.label, newLabel])].map((label) => {
    if (label === newLabel && label !== section.label) return createOption(label, "New type");
    return createOption(label, [...new Set([label, names.get(label)])].filter(Boolean).join(" "));
  });
}

function updateControls() {
  getElement("edit").setAttribute("aria-pressed", state.isEditing);
  getElement("edit-label").textContent = isEdited() && !state.isEditing ? "Edited" : "Edit";
  for (const id of ["editor", "editor-keys"]) getElement(id).hidden = !state.isEditing;
  if (!state.isEditing) return;
  const section = getCursorSection();
  const doubtfulCount = state.level.sections.filter(isDoubtful).length;
  getElement("type").replaceChildren(...createTypeOptions(section));
  getElement("type").value = section.label;
  getElement("function").value = section.function;
  getElement("snap").value = state.snap;
  getElement("start").textContent = formatExactTime(section.start);
  getElement("doubtful").textContent = doubtfulCount > 0 ? `Next doubt (${doubtfulCount})` : "No doubts";
  for (const id of ["earlier", "later", "merge"]) setEnabled(id, section.start > 0);
  setEnabled("doubtful", doubtfulCount > 0);
  setEnabled("keep", isDoubtful(section));
  setEnabled("undo", state.canUndo);
  setEnabled("redo", state.canRedo);
  setEnabled("reset", isEdited());
  showStatus(state.canUndo ? describeSection(section) : `${describeSection(section)}. ${HINT}`);
}

const BUTTON_ACTIONS = {
  edit: () => updateState({ isEditing: !state.isEditing, selectedType: null, cursor: getPosition() }),
  earlier: () => nudgeBoundary(-1),
  later: () => nudgeBoundary(1),
  audition: () => auditionBoundary(getCursorSection()),
  split: () => splitSection(getPosition()),
  merge: () => performEdit("merge", {}, `Removed the boundary at ${formatTime(getCursorSection().start)}.`),
  doubtful: () => visitDoubtfulSection(1),
  keep: () => performEdit("keep", {}, `Kept the section at ${formatTime(getCursorSection().start)} as it is.`),
  undo: () => navigateHistory(-1),
  redo: () => navigateHistory(1),
  reset: () => performEdit("reset", {}, "Restored the analysis. Undo brings your edits back."),
};
// Fast clicks on these are separate steps. On the other buttons, a double click acts once.
const REPEATABLE_BUTTONS = new Set(["earlier", "later", "doubtful", "undo", "redo"]);
for (const [id, action] of Object.entries(BUTTON_ACTIONS)) {
  getElement(id).addEventListener("click", (event) => {
    const isDisabled = getElement(id).getAttribute("aria-disabled") === "true";
    if (!isDisabled && (REPEATABLE_BUTTONS.has(id) || !isRepeatedClick(event))) action();
  });
}

getElement("doubts").hidden = !hasConfidence;
getElement("type").addEventListener("change", ({ target: { value } }) => {
  performEdit("retype", { label: value }, `Changed the type to ${value}.`);
});
getElement("function").append(
  createOption("", "No function"),
  ...song.functions.map((name) => createOption(name, capitalizeText(name))),
);
getElement("function").addEventListener("change", ({ target: { value } }) => {
  performEdit("function", { function: value }, value ? `Changed the function to ${value}.` : "Removed the function.");
});
getElement("snap").append(...snapModes.map((mode) => createOption(mode, SNAP_TITLES[mode])));
getElement("snap").addEventListener("change", ({ target: { value } }) => {
  updateState({ snap: value });
  storePreference(SNAP_STORAGE_KEY, value);
});

updateState({ snap: snapModes.find((mode) => mode === readValue(SNAP_STORAGE_KEY)) ?? snapModes[0] });
watchState(["isEditing", "level", "cursor", "names", "snap", "canUndo", "canRedo"], updateControls);
watchState(["isEditing"], () => {
  if (state.isEditing) getElement("editor").scrollIntoView({ block: "nearest" });
});
