/** @file The list of the types in the viewport, each with a name field and a button for each of its sections. */

import { playSection } from "#audio/player";
import { createElement, getElement } from "#dom";
import { commitEdit } from "#editor/history";
import { hasDoubtfulFunction, SECTIONS_INDEX } from "#levels";
import { formatBarCount, formatFunction, formatTempo } from "#section-text";
import { findSection } from "#song";
import { isInViewport, state, watchState } from "#state";
import { capitalizeText, formatDuration, formatTime, joinDetails } from "#text-formatting";
import { findNamedFunction, getCustomName, renameType } from "#type-names";

const list = getElement("types");
const buttonsBySection = new Map();
const fieldsByType = new Map();
let listedSections = [];
let highlightedButton;
let isRebuildSuspended = false; // The click or key that leaves a name field must still find its target.

/** Find the key of `map` whose element has the focus. */
const findFocusedKey = (map) => [...map].find(([, element]) => element === document.activeElement)?.[0];

/** Create a section's button. It shows the function if that is doubtful or differs from `typeFunction`. */
function createSectionButton(section, typeFunction) {
  const functionText = formatFunction(section);
  const details = joinDetails([
    functionText !== typeFunction && functionText,
    formatBarCount(section),
    formatTempo(section),
  ]);
  const properties = { type: "button", className: "small figures starts-playback" };
  const button = createElement("button", properties, formatTime(section.start));
  if (details) button.append(createElement("span", { className: "details" }, details));
  button.title = `Play ${section.label} from ${formatTime(section.start)} to ${formatTime(section.end)}`;
  button.addEventListener("click", () => playSection(section));
  buttonsBySection.set(section, button);
  return button;
}

/** Test whether a section of a coarse level contains several sections of the sections level. */
const spansSeveralSections = ({ start, end }) =>
  SECTIONS_INDEX in state.levels && findSection(state.levels[SECTIONS_INDEX], start).end < end;

/** Give a type the function that its name contains, such as "Verse 2", unless that would overwrite several. */
function applyNamedFunction(type, name) {
  const namedFunction = findNamedFunction(name);
  if (!namedFunction || type.sections.some(spansSeveralSections)) return;
  if (type.sections.every((section) => section.function === namedFunction && !hasDoubtfulFunction(section))) return;
  isRebuildSuspended = true;
  commitEdit({ kind: "typeFunction", level: type.band.index, time: type.sections[0].start, function: namedFunction });
  isRebuildSuspended = false;
}

/** Create a type's name field. Each keystroke is stored at once, and Escape restores the previous name. */
function createNameField(type, typeFunction) {
  const placeholder = capitalizeText(typeFunction) || "Name";
  const field = createElement("input", { className: "name", dir: "auto", placeholder, spellcheck: false });
  let previousName;
  field.dataset.function = typeFunction;
  field.setAttribute("aria-label", `Name of ${type.label}`);
  field.setAttribute("list", "earlier-names");
  field.addEventListener("focus", () => {
    previousName = field.value;
  });
  field.addEventListener("input", () => renameType(type, field.value));
  field.addEventListener("blur", () => {
    if (field.value !== previousName) applyNamedFunction(type, field.value);
  });
  field.addEventListener("keydown", ({ key, isComposing }) => {
    if (isComposing || (key !== "Enter" && key !== "Escape")) return;
    if (key === "Escape" && field.value !== previousName) {
      field.value = previousName;
      renameType(type, previousName);
    }
    field.blur();
  });
  fieldsByType.set(type, field);
  return field;
}

/** Get the most frequent function of some sections, or "" if any of them has none. */
function getTypeFunction(sections) {
  const groups = Map.groupBy(sections, (section) => section.function);
  if (groups.has("")) return "";
  return [...groups.keys()].sort((first, second) => groups.get(second).length - groups.get(first).length)[0];
}

function createTypeRow(type) {
  const sections = type.sections.filter(isInViewport);
  const typeFunction = getTypeFunction(sections);
  const totalSeconds = sections.reduce((sum, { start, end }) => sum + end - start, 0);
  const swatchText = /^[A-Z]{1,2}[\d.]*$/.test(type.label) ? type.label : ""; // The field shows any other label.
  const buttons = sections.map((section) => createSectionButton(section, typeFunction));
  return createElement(
    "li",
    { style: `--color: ${type.color}` },
    createElement("span", { className: "swatch clipped", title: type.label }, swatchText),
    createNameField(type, typeFunction),
    createElement("div", { className: "starts" }, ...buttons, createElement("span", { className: "function muted" })),
    createElement("span", { className: "total figures muted", title: "Total length" }, formatDuration(totalSeconds)),
  );
}

/** Show the names, and a type's function where its name hides it. Suggest the stored names that no type has. */
function updateNames() {
  for (const [type, field] of fieldsByType) {
    const name = getCustomName(type);
    if (field !== document.activeElement || !document.hasFocus()) field.value = name;
    const isFunctionHidden = name && findNamedFunction(name) !== field.dataset.function;
    field.parentElement.querySelector(".function").textContent = isFunctionHidden ? field.dataset.function : "";
  }
  const usedNames = new Set(state.levels.flatMap(({ types }) => types.map(getCustomName)));
  const suggestions = new Set(Object.values(state.names).filter((name) => name && !usedNames.has(name)));
  getElement("earlier-names").replaceChildren(...[...suggestions].map((value) => createElement("option", { value })));
}

/** Rebuild the list if the visible sections have changed, unless a name is being typed. The focus is restored. */
function rebuildList() {
  const sections = state.level.sections.filter(isInViewport);
  if (sections[0] === listedSections[0] && sections.at(-1) === listedSections.at(-1)) return;
  const focusedType = findFocusedKey(fieldsByType);
  const focusedSection = findFocusedKey(buttonsBySection);
  if (isRebuildSuspended || focusedType?.band === state.level) return;
  listedSections = sections;
  buttonsBySection.clear();
  fieldsByType.clear();
  const types = [...new Set(sections.map(({ type }) => type))];
  list.replaceChildren(...types.map(createTypeRow));
  updateNames();
  if (focusedType) fieldsByType.get(types.find(({ nameKey }) => nameKey === focusedType.nameKey))?.focus();
  if (focusedSection) {
    const button = buttonsBySection.get(findSection(state.level, focusedSection.start));
    (button ?? buttonsBySection.get(sections[0])).focus();
  }
}

function setHighlighted(button, isHighlighted) {
  button?.setAttribute("aria-current", isHighlighted);
  button?.closest("li").classList.toggle("current", isHighlighted);
}

/** Highlight the section under the playhead, and scroll to it unless the user is interacting with the list. */
function highlightCurrentSection() {
  const button = buttonsBySection.get(findSection(state.level, state.time));
  if (button === highlightedButton) return;
  setHighlighted(highlightedButton, false);
  setHighlighted(button, true);
  highlightedButton = button;
  if (!button || list.matches(":hover, :focus-within")) return;
  const buttonBox = button.getBoundingClientRect();
  const listBox = list.getBoundingClientRect();
  if (buttonBox.top < listBox.top || buttonBox.bottom > listBox.bottom)
    list.scrollTop += buttonBox.top - listBox.top - 4;
}

list.addEventListener("focusout", ({ relatedTarget }) => {
  if (!list.contains(relatedTarget)) setTimeout(rebuildList);
});
for (const eventType of ["click", "keyup"]) list.addEventListener(eventType, rebuildList);
watchState(["level", "viewport"], rebuildList);
watchState(["names"], updateNames);
watchState(["level", "viewport", "time"], highlightCurrentSection);
