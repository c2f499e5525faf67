/** @file Keyboard shortcuts. A key that the focused control needs is left to that control. */

import { getPosition, seekTo } from "#audio/player";
import { getElement } from "#dom";
import { visitDoubtfulSection } from "#editor/controls";
import { cancelDrag } from "#editor/drag";
import { state, updateState } from "#state";
import { selectLevel } from "#timeline/level-selector";

const SEEK_STEP_SECONDS = 5;

/** Create a shortcut that clicks a button. */
const bindButton = (id) => () => getElement(id).click();

/** Create a shortcut that selects a menu's next or previous option, and wraps around. */
const bindMenu = (id) => (direction) => {
  const menu = getElement(id);
  if (menu.length < 2) return;
  menu.selectedIndex = (menu.selectedIndex + direction + menu.length) % menu.length;
  menu.dispatchEvent(new Event("change"));
};

/** Cancel a drag, or else clear the selection, or else close the editor. */
function handleEscape() {
  if (!cancelDrag()) updateState(state.selectedType ? { selectedType: null } : { isEditing: false });
}

// A shortcut receives the direction -1 with Shift, and 1 without it.
const GLOBAL_SHORTCUTS = {
  " ": bindButton("play"),
  arrowleft: () => seekTo(getPosition() - SEEK_STEP_SECONDS),
  arrowright: () => seekTo(getPosition() + SEEK_STEP_SECONDS),
  "[": () => selectLevel(state.level.index - 1),
  "]": () => selectLevel(state.level.index + 1),
  a: bindButton("automatic"),
  p: bindButton("previous"),
  n: bindButton("next"),
  r: bindButton("repeat"),
  l: bindButton("loop"),
  j: bindButton("jukebox"),
  "+": bindButton("zoom-in"),
  "=": bindButton("zoom-in"),
  "-": bindButton("zoom-out"),
  0: bindButton("zoom-fit"),
  e: bindButton("edit"),
  d: visitDoubtfulSection,
  escape: handleEscape,
};
const EDITOR_SHORTCUTS = {
  ",": bindButton("earlier"),
  ".": bindButton("later"),
  c: bindButton("audition"),
  k: bindButton("keep"),
  s: bindButton("split"),
  m: bindButton("merge"),
  t: bindMenu("type"),
  f: bindMenu("function"),
  g: bindMenu("snap"),
  z: (direction) => getElement(direction > 0 ? "undo" : "redo").click(),
  y: bindButton("redo"),
};
const AUTO_REPEAT_KEYS = new Set(["arrowleft", "arrowright", "[", "]", "p", "n", "+", "=", "-", ",", ".", "z", "y"]);

/** Test whether the focused control needs the key. On a button that starts playback, Space plays or pauses. */
function isControlKey({ key, target }) {
  if (target.matches("button")) return key === " " && !target.matches(".starts-playback");
  if (target.matches("select")) return key === " " || key.startsWith("Arrow");
  if (target.matches("[type=range]")) return key.startsWith("Arrow") && target !== getElement("seek");
  return target.matches("input");
}

/** Test whether the modifiers make `key` a shortcut of the browser. */
function isBrowserKey({ altKey, ctrlKey, metaKey }, key) {
  if (altKey) return key !== "[" && key !== "]"; // Many layouts need AltGr or Option for the brackets.
  return (ctrlKey || metaKey) && key !== "z" && key !== "y";
}

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase(); // Choosing a datalist suggestion fires an event without a key.
  const shortcut = GLOBAL_SHORTCUTS[key] ?? (state.isEditing && EDITOR_SHORTCUTS[key]);
  if (!shortcut || isBrowserKey(event, key) || isControlKey(event)) return;
  event.preventDefault();
  if (state.isDragging && key !== "escape") return;
  if (!event.repeat || AUTO_REPEAT_KEYS.has(key)) shortcut(event.shiftKey ? -1 : 1);
});

// A control that was operated with a pointer loses the focus, so that Space still plays and the arrows still seek.
let isPointerInput = false;
for (const eventType of ["pointerdown", "keydown"]) {
  addEventListener(eventType, () => (isPointerInput = eventType === "pointerdown"), { capture: true });
}
for (const [eventType, selector] of Object.entries({ click: "button, [type=range]", change: "select, [type=range]" })) {
  addEventListener(eventType, ({ target }) => {
    if (isPointerInput) target.closest(selector)?.blur();
  });
}
