/** @import { Child } from "./dom.js" */
import { NoAnswer } from "./api.js";
import { button } from "./controls.js";
import { box, fill } from "./dom.js";
import { failure } from "./problems.js";

/**
 * Returns a function that reads something and shows it in a place. A failure shows there too, with a button to try again.
 * Of reads that overlap, only the last counts.
 * @template Value
 * @param {HTMLElement} place
 * @param {() => Promise<Value>} read
 * @param {(value: Value) => Child[]} draw
 * @returns {() => Promise<boolean>} it says whether the read has worked
 */
export function loader(place, read, draw) {
  let latest = 0;
  async function load() {
    const own = ++latest;
    try {
      const value = await read();
      if (own === latest) fill(place, ...draw(value));
      return true;
    } catch (cause) {
      const problem = failure(cause instanceof NoAnswer ? "The gateway has not answered." : cause);
      if (own === latest) fill(place, problem, box("row", button("Try again", "", load)));
      return false;
    }
  }
  return load;
}
