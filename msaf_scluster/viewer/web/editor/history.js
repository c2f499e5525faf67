/**
 * @file The edit history. It is stored and replayed, so undo survives a reload and all tabs of the page share it.
 */

import { applyEdit } from "#editor/edits";
import { buildLevelBands, originalLevels } from "#levels";
import { findSection, song } from "#song";
import { state, updateState } from "#state";
import { readValue, storeCorrection, watchStorage } from "#storage";

/** @typedef {import("#editor/edits").Edit} Edit */

// Versions up to 0.2 used one key for all pages with the same boundaries and labels. It is read and never written,
// so that a page that differs only in its functions cannot overwrite the history of another.
const SHARED_STORAGE_KEY = `${song.identity}:edits:${song.analysis}`;
const STORAGE_KEY = `${SHARED_STORAGE_KEY}:${song.functionsDigest}`;

const steps = []; // For each replayed edit: its JSON, the edit after coalescing, and the levels before and after it.
let currentLevels = originalLevels;

/** Read the stored `edits`. The first `done` of them are applied, and the rest can be redone. */
const readHistory = () => ({ edits: [], done: 0, ...(readValue(STORAGE_KEY) ?? readValue(SHARED_STORAGE_KEY)) });

/**
 * Test whether `edit` continues `step`. Consecutive moves of one boundary, or retypes of one segment, are coalesced,
 * so that the intermediate values leave no short segments or changed functions behind.
 */
function continuesStep(step, { kind, level, time }) {
  if (step?.edit.kind !== kind || step.edit.level !== level) return false;
  return (kind === "move" && step.edit.to === time) || (kind === "retype" && step.edit.time === time);
}

function buildStep(previousStep, storedEdit) {
  const isContinuation = continuesStep(previousStep, storedEdit);
  const before = isContinuation ? previousStep.before : (previousStep?.after ?? originalLevels);
  const edit = isContinuation ? { ...storedEdit, time: previousStep.edit.time } : storedEdit;
  return { json: JSON.stringify(storedEdit), edit, before, after: applyEdit(before, edit) };
}

/** Apply `edits` to the original levels. The steps that they share with the previous call are reused. */
function replayEdits(edits) {
  const firstChangedIndex = edits.findIndex((edit, index) => steps[index]?.json !== JSON.stringify(edit));
  steps.length = firstChangedIndex < 0 ? edits.length : firstChangedIndex;
  for (const edit of edits.slice(steps.length)) steps.push(buildStep(steps.at(-1), edit));
  return steps.at(-1)?.after ?? originalLevels;
}

/**
 * Test whether any edit is in effect.
 * @returns {boolean}
 */
export const isEdited = () => currentLevels !== originalLevels;

/**
 * Get the levels that an edit would be applied to. If it would be coalesced, these precede the edits that it continues.
 * @param {Edit} edit
 * @returns {import("#levels").Segment[][]}
 */
export const getBaseLevels = (edit) => (continuesStep(steps.at(-1), edit) ? steps.at(-1).before : currentLevels);

/**
 * Update the state's levels from the stored history. An active loop stays on its section.
 * @param {Edit} [previewEdit] - Applied last, and not stored.
 */
export function refreshLevels(previewEdit) {
  const { edits, done } = readHistory();
  const editedLevels = replayEdits([...edits.slice(0, done), ...(previewEdit ? [previewEdit] : [])]);
  const changes = { canUndo: done > 0, canRedo: done < edits.length };
  if (editedLevels !== currentLevels) {
    currentLevels = editedLevels;
    const levels = buildLevelBands(editedLevels);
    const loopBand = levels[state.loop?.type.band.index];
    const loop = loopBand ? findSection(loopBand, (state.loop.start + state.loop.end) / 2) : state.loop;
    Object.assign(changes, { levels, level: levels[state.level.index], loop, selectedType: null });
  }
  updateState(changes);
}

/**
 * Store and apply an edit, and discard those that could be redone.
 * @param {Edit} edit
 */
export function commitEdit(edit) {
  const { edits, done } = readHistory();
  storeCorrection(STORAGE_KEY, { edits: [...edits.slice(0, done), edit], done: done + 1 });
  refreshLevels();
}

/**
 * Undo or redo one edit.
 * @param {-1|1} direction - -1 undoes, and 1 redoes.
 * @returns {Edit|undefined} That edit, if there is one.
 */
export function stepHistory(direction) {
  const { edits, done } = readHistory();
  const edit = edits[Math.min(done, done + direction)];
  if (edit) storeCorrection(STORAGE_KEY, { edits, done: done + direction });
  refreshLevels();
  return edit;
}

watchStorage(refreshLevels);
