/**
 * Keeps the keyboard's place when the element that has the focus is drawn anew, hidden or removed.
 * The focus then goes to its like, or else to the nearest part of the page that is left.
 * @param {HTMLElement} root
 */
export function keepFocus(root) {
  /** @type {HTMLElement[]} the element that has had the focus last, and its ancestors */
  let trail = [];
  root.addEventListener("focusin", (event) => {
    trail = event.composedPath().filter((target) => target instanceof HTMLElement);
  });
  addEventListener("pointerdown", () => (trail = []));

  const isShown = (/** @type {HTMLElement} */ element) => element.isConnected && element.checkVisibility();
  function restore() {
    const [last] = trail;
    const isLost = document.activeElement === document.body || (document.activeElement === last && !isShown(last));
    const nearest = isLost && trail.find(isShown);
    if (!nearest) return;
    const isAlike = (/** @type {HTMLElement} */ other) =>
      other.textContent === last.textContent && other.getAttribute("href") === last.getAttribute("href") && isShown(other);
    // Another turn's Stop is no like of this one's, so only links and summaries are looked for.
    const candidates = last.matches("a, summary") ? [...nearest.querySelectorAll(last.localName)] : [];
    const target = /** @type {HTMLElement[]} */ (candidates).find(isAlike) ?? nearest;
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
  new MutationObserver(restore).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}
