/** @file JSON values in localStorage, which persists between visits and is shared by the page's tabs. */

import { getElement } from "#dom";

const KEY_PREFIX = "msaf-scluster:";
const unsavedValues = new Map(); // Values that localStorage rejected. They last until the page closes.

/**
 * Read a value.
 * @param {string} key
 * @returns {*} The value, or null if it is missing or unreadable.
 */
export function readValue(key) {
  try {
    return unsavedValues.get(key) ?? JSON.parse(localStorage.getItem(KEY_PREFIX + key));
  } catch {
    return null;
  }
}

/**
 * List the keys that start with a prefix.
 * @param {string} prefix
 * @returns {string[]}
 */
export function listKeys(prefix) {
  const keys = [...unsavedValues.keys()];
  try {
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(KEY_PREFIX)) keys.push(key.slice(KEY_PREFIX.length));
    }
  } catch {
    // Some browsers deny all access to localStorage.
  }
  return keys.filter((key) => key.startsWith(prefix));
}

/**
 * Store a preference. A failure is not reported to the user.
 * @param {string} key
 * @param {*} value
 * @returns {boolean} Whether the value was stored.
 */
export function storePreference(key, value) {
  try {
    localStorage.setItem(KEY_PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/**
 * Store a name or an edit history, and show a warning if that fails.
 * @param {string} key
 * @param {*} value
 */
export function storeCorrection(key, value) {
  if (storePreference(key, value)) unsavedValues.delete(key);
  else unsavedValues.set(key, value);
  getElement("unsaved").hidden = unsavedValues.size === 0;
}

/** Hide the warning about unsaved corrections, because a download now contains them. */
export function clearUnsavedWarning() {
  getElement("unsaved").hidden = true;
}

/**
 * Call a function now, and whenever another tab may have changed the storage.
 * @param {() => void} callback
 */
export function watchStorage(callback) {
  for (const eventType of ["storage", "focus"]) addEventListener(eventType, () => callback());
  callback();
}

addEventListener("beforeunload", (event) => {
  if (!getElement("unsaved").hidden) event.preventDefault();
});
