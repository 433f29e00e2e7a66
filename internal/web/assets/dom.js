// Elements are built here and nowhere else. Strings only ever become text nodes or attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

// A string in place of the attributes is the class.
const attributesOf = given => typeof given === "string" ? { class: given || undefined } : given;

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributesOf(attributes), children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributesOf(attributes), children);

// show changes only what differs, which keeps focus, selection, scrolling and animations.
export function show(id, ...children) {
  mergeChildren(document.getElementById(id), html("div", "", children));
}

function mergeChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, at) => {
    const old = shown.childNodes[at];
    if (!old) shown.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (!old.isEqualNode(child)) merge(old, child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function merge(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  mergeChildren(shown, wanted);
}
