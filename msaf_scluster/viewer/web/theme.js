/** @file The light and dark themes. The system's preference applies until the user chooses one. */

import { createElement, getElement } from "#dom";
import { song } from "#song";
import { updateState } from "#state";
import { readValue, storePreference } from "#storage";

const STORAGE_KEY = "theme";
const root = document.documentElement;
const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

const isDarkTheme = () => (root.dataset.theme ? root.dataset.theme === "dark" : darkSchemeQuery.matches);

/** Resolve the style sheet's color variables, which a canvas cannot use, into `state.palette`. */
function updatePalette() {
  const probe = document.body.appendChild(createElement("span"));
  const palette = { font: getComputedStyle(probe).fontFamily };
  for (const name of ["card", "line", "text", "muted", "accent"]) {
    probe.style.color = `var(--${name})`;
    palette[name] = getComputedStyle(probe).color;
  }
  probe.remove();
  updateState({ palette });
}

root.dataset.theme = readValue(STORAGE_KEY) ?? "";
root.style.setProperty("--section-text", song.textColor);
darkSchemeQuery.addEventListener("change", updatePalette);
getElement("theme").addEventListener("click", () => {
  root.dataset.theme = isDarkTheme() ? "light" : "dark";
  storePreference(STORAGE_KEY, root.dataset.theme);
  updatePalette();
});
updatePalette();
