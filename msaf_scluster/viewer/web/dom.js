/** @file Helpers for DOM elements. */

/**
 * Get an element by its id.
 * @param {string} id
 * @returns {HTMLElement}
 */
export const getElement = (id) => document.getElementById(id);

/**
 * Create an element.
 * @param {string} tagName
 * @param {object} [properties] - Assigned to the element.
 * @param {...(Node|string)} children - A string becomes a text node, never markup.
 * @returns {HTMLElement}
 */
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/**
 * Create an option of a `select` element.
 * @param {string} value
 * @param {string} text
 * @returns {HTMLOptionElement}
 */
export const createOption = (value, text) => createElement("option", { value }, text);

/**
 * Set a range input's value and the length of its filled track.
 * @param {HTMLInputElement} slider
 * @param {number} value
 */
export function setSliderValue(slider, value) {
  slider.value = value;
  slider.style.setProperty("--filled", `${(100 * value) / (Number(slider.max) || 1)}%`);
}

/**
 * Enable or disable a button. Unlike `disabled`, `aria-disabled` does not take the keyboard focus away.
 * @param {string} id
 * @param {boolean} isEnabled
 */
export const setEnabled = (id, isEnabled) => getElement(id).setAttribute("aria-disabled", !isEnabled);

/**
 * Test whether a click is the second or a later one of a double click.
 * @param {MouseEvent} event
 * @returns {boolean}
 */
export const isRepeatedClick = (event) => event.detail > 1;
