/** The browser moves the focus to the top of the page when its element is moved or removed. This module prevents that. */

const CONTAINER_SELECTOR = "details, dialog, section, header, main";

/** Returns a function that focuses the element that has the focus now, or else its nearest remaining container. */
export function captureFocus(): () => void {
  const candidates: HTMLElement[] = [];
  let element = document.activeElement as HTMLElement | null | undefined;
  for (; element; element = element.parentElement?.closest<HTMLElement>(CONTAINER_SELECTOR))
    candidates.push(element);
  return () => {
    const target = candidates.find(({ isConnected }) => isConnected);
    if (target?.matches(CONTAINER_SELECTOR)) target.tabIndex = -1;
    target?.focus({ preventScroll: true });
  };
}

/** Restores the focus after each render that moves or removes its element. */
export function keepFocusAcrossRenders(root: HTMLElement): void {
  let lastFocus: { element: Node; restore: () => void } | undefined;
  root.addEventListener("focusin", ({ target }) => {
    lastFocus = { element: target as Node, restore: captureFocus() };
  });
  // A click on the background removes the focus on purpose.
  document.addEventListener("click", () => {
    if (document.activeElement === document.body && lastFocus?.element.isConnected) lastFocus = undefined;
  });
  new MutationObserver((records) => {
    if (!lastFocus || document.activeElement !== document.body) return;
    const { element, restore } = lastFocus;
    const removedNodes = records.flatMap((record) => [...record.removedNodes]);
    if (removedNodes.some((node) => node.contains(element))) restore();
  }).observe(root, { childList: true, subtree: true });
}
