// Brings part of the page up to date in place, so that focus, selection and scrolling stay.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// A figure that is being copied holds still. A selection of more than that must not stop the page.
function isSelected(text) {
  const selection = getSelection();
  return !selection.isCollapsed &&
    text.parentNode.contains(selection.getRangeAt(0).commonAncestorContainer);
}

function isInUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) ||
    (!selection.isCollapsed && node.contains(selection.anchorNode));
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // the viewer folds those
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patch(old, ...fresh.childNodes);
  return old;
}

// Like replaceChildren. Elements are matched by `keyed`, and otherwise by their order. They must
// have no handlers of their own.
export function patch(parent, ...children) {
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    if (!spare.get(keyOf(old))?.push(old)) spare.set(keyOf(old), [old]);
  }
  const wanted = children.map((child) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const old = spare.get(keyOf(fresh))?.pop();
    return old ? update(old, fresh) : fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();

  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving a node would take the focus from it, so the others move around it.
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}
