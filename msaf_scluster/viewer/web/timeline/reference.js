/** @file The reference annotation under the current level: its menu, colors and legend. */

import { getPosition, playSection } from "#audio/player";
import { createElement, createOption, getElement } from "#dom";
import { buildBand, createColorAllocator } from "#levels";
import { findIntervalIndex, song } from "#song";
import { state, updateState, watchState } from "#state";
import { readValue, storePreference } from "#storage";

const STORAGE_KEY = `${song.identity}:reference`;
const bands = song.references.map(({ sections }) => buildBand(sections, ({ label }) => ({ isGap: label === "" })));
const menu = getElement("annotation");
const legend = getElement("legend");

const getAnnotatedTypes = (reference) => reference.types.filter(({ isGap }) => !isGap);

/** List the seconds that a reference's `type` shares with each type of `level`, as {type, levelType, seconds}. */
function computeOverlaps(type, level) {
  const secondsByType = new Map();
  for (const { start, end } of type.sections) {
    const firstIndex = findIntervalIndex(level.times, start);
    const lastIndex = findIntervalIndex(level.times, end);
    for (const section of level.sections.slice(firstIndex, lastIndex + 1)) {
      const seconds = Math.min(end, section.end) - Math.max(start, section.start);
      secondsByType.set(section.type, (secondsByType.get(section.type) ?? 0) + seconds);
    }
  }
  return [...secondsByType].map(([levelType, seconds]) => ({ type, levelType, seconds }));
}

/** Match the reference's types one to one with the level's, greedily by overlap, and give matches the same color. */
function assignColors(reference, level) {
  const types = getAnnotatedTypes(reference);
  const overlaps = level.types.length > 1 ? types.flatMap((type) => computeOverlaps(type, level)) : [];
  const matches = new Map();
  for (const { type, levelType, seconds } of overlaps.sort((first, second) => second.seconds - first.seconds)) {
    if (seconds > 0 && !matches.has(type) && ![...matches.values()].includes(levelType)) matches.set(type, levelType);
  }
  const allocateColor = createColorAllocator(level.types);
  for (const type of types) type.color = matches.get(type)?.color ?? allocateColor();
}

function createLegendButton(type) {
  const button = createElement(
    "button",
    { type: "button", className: "small starts-playback", style: `--color: ${type.color}` },
    createElement("span", { className: "clipped", dir: "auto" }, type.label),
  );
  button.title = `Play the next ${type.label}`;
  button.addEventListener("click", () => {
    playSection(type.sections.find(({ start }) => start > getPosition()) ?? type.sections[0]);
  });
  return button;
}

function applyMenuSelection() {
  const selectedType = state.selectedType?.band === state.reference ? null : state.selectedType;
  updateState({ reference: bands[menu.selectedIndex], selectedType });
}

if (bands.length > 0) {
  getElement("reference").hidden = false;
  menu.append(...song.references.map(({ title }) => createOption(title, title)));
  menu.disabled = bands.length === 1;
  const storedTitle = readValue(STORAGE_KEY);
  if (song.references.some(({ title }) => title === storedTitle)) menu.value = storedTitle;
  menu.addEventListener("change", () => {
    storePreference(STORAGE_KEY, menu.value);
    applyMenuSelection();
  });
  applyMenuSelection();
  watchState(["level", "reference"], () => {
    const focusedIndex = [...legend.children].indexOf(document.activeElement);
    assignColors(state.reference, state.level);
    legend.replaceChildren(...getAnnotatedTypes(state.reference).map(createLegendButton));
    legend.children[focusedIndex]?.focus();
  });
}
