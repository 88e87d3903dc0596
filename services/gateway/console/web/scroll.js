/**
 * Shows the end of an element, and keeps it in view while the element grows. That stops while the user reads further up.
 * @type {(element: HTMLElement, signal: AbortSignal) => void}
 */
export function keepInView(element, signal) {
  const margin = 16;
  const hiddenHeight = () => element.getBoundingClientRect().bottom + margin - innerHeight;
  let isFollowing = true;
  let lastY = scrollY;
  addEventListener("scroll", () => {
    if (hiddenHeight() < margin) isFollowing = true;
    else if (scrollY < lastY) isFollowing = false;
    lastY = scrollY;
  }, { signal });
  element.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("article summary, .link")) isFollowing = false;
  });
  const observer = new ResizeObserver(() => isFollowing && hiddenHeight() > 0 && scrollBy(0, hiddenHeight()));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
