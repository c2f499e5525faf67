/** @file The buttons and the slider that select the current level. */

import { createElement, getElement, setSliderValue } from "#dom";
import { clamp, findSection, song } from "#song";
import { state, updateState, watchState } from "#state";
import { readValue, storePreference } from "#storage";
import { capitalizeText, formatCount } from "#text-formatting";

// A page that was made for a requested level has its own key, which only a reload reads.
const STORAGE_KEY = `${song.identity}:level:${song.analysis}${song.isLevelRequested ? `:${song.bestLevelIndex}` : ""}`;
const MAX_LEVEL_INDEX = song.levels.length - 1;
const slider = getElement("level");
const namedButtons = getElement("named");
const automaticButton = getElement("automatic");

/**
 * Make a level the current one, and store the choice.
 * @param {number} index - Clamped to the existing levels.
 */
export function selectLevel(index) {
  const level = state.levels[clamp(index, 0, MAX_LEVEL_INDEX)];
  storePreference(STORAGE_KEY, level.index);
  if (level === state.level) return;
  const keepsSelection = !state.selectedType || state.selectedType.band === state.reference;
  updateState({ level, selectedType: keepsSelection ? state.selectedType : findSection(level, state.time).type });
}

/** Get the index of the level to open with. */
function getInitialLevelIndex() {
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (song.isLevelRequested && !isReload) return song.bestLevelIndex;
  return readValue(STORAGE_KEY) ?? song.bestLevelIndex;
}

for (const [name, value] of Object.entries(song.namedLevels)) {
  namedButtons.append(createElement("button", { type: "button", className: "small", value }, capitalizeText(name)));
}
namedButtons.hidden = namedButtons.children.length === 0;
getElement("unnamed").hidden = !namedButtons.hidden;
automaticButton.hidden = Object.values(song.namedLevels).includes(song.bestLevelIndex);
automaticButton.value = song.bestLevelIndex;
const buttons = [...namedButtons.children, automaticButton];
for (const button of buttons) button.addEventListener("click", () => selectLevel(Number(button.value)));
slider.max = MAX_LEVEL_INDEX;
slider.disabled = MAX_LEVEL_INDEX === 0;
slider.addEventListener("input", () => selectLevel(slider.valueAsNumber));
selectLevel(getInitialLevelIndex());

watchState(["level"], () => {
  const { index, types, sections } = state.level;
  const summary = `Level ${index}: ${formatCount(sections.length, "section")} of ${formatCount(types.length, "type")}`;
  setSliderValue(slider, index);
  slider.setAttribute("aria-valuetext", summary);
  getElement("level-facts").textContent = summary;
  for (const button of buttons) button.setAttribute("aria-pressed", Number(button.value) === index);
});
