// Views describe what they show with h(), and patch() changes only what differs from the last description. So a
// redraw keeps focus, selection and scroll position. Texts only ever become text nodes, never markup.

/** @typedef {Record<string, any>} Attributes */

const SVG_TAGS = new Set(['svg', 'g', 'path', 'rect', 'circle', 'text', 'title']);
const PROPERTIES = new Set(['value', 'checked', 'content']);

/** The description of one element. */
export class Tree {
  /**
   * @param {string} tag
   * @param {Attributes} attributes
   * @param {Child[]} children
   */
  constructor(tag, attributes, children) {
    this.tag = tag;
    this.attributes = attributes;
    this.children = children;
  }
}

/**
 * Describes an element. Among the attributes, `key` identifies it in a list, `style` is an object, `on…` are event
 * handlers, and `mounted` is called with the element once it is on the page.
 * @param {string} selector a tag with its classes, as in "div.card.wide"
 * @param {Attributes | Child} [attributes] may be left out
 * @param {Child[]} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const given = attributes && attributes.constructor === Object ? /** @type {Attributes} */ (attributes) : null;
  const names = [...classes, given && given.class].filter(Boolean).join(' ');
  const first = given ? null : /** @type {Child} */ (attributes);
  return new Tree(tag, { ...given, class: names || null }, [first, children]);
}

/** @type {WeakMap<Node, Tree>} */
const shownTrees = new WeakMap();
/** @type {WeakMap<Element, Map<string, ChildNode>>} */
const shownChildren = new WeakMap();

/**
 * A child with no key is known by its place, absent children included, so that its siblings may come and go.
 * @param {Child} child
 * @param {string} place
 * @param {Map<string, Tree | string>} found
 */
function identify(child, place, found) {
  if (Array.isArray(child)) {
    child.forEach((item, index) => {
      const key = item instanceof Tree ? item.attributes.key : undefined;
      identify(item, `${place}/${key === undefined ? index : JSON.stringify(String(key))}`, found);
    });
  } else if (child instanceof Tree) {
    found.set(`${place} ${child.tag}`, child);
  } else if (child || child === 0) {
    found.set(place, String(child));
  }
  return found;
}

/**
 * @param {any} element
 * @param {string} name
 * @param {any} value
 */
function setAttribute(element, name, value) {
  if (name.startsWith('on')) {
    element[name] = value && ((/** @type {Event} */ event) => {
      Promise.resolve(value(event)).finally(redraw);
      redraw();
    });
  } else if (name === 'style') {
    // The content security policy forbids the attribute, but not the object model.
    for (const [property, setting] of Object.entries(value || {})) element.style.setProperty(property, setting);
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : value);
  }
}

/**
 * @param {any} element
 * @param {Tree} tree
 */
function update(element, tree) {
  const shown = shownTrees.get(element);
  if (shown === tree) return;
  shownTrees.set(element, tree);
  const before = shown ? shown.attributes : {};
  const names = Object.keys({ ...before, ...tree.attributes }).filter(name => name !== 'key' && name !== 'mounted');
  for (const name of names) {
    if (!PROPERTIES.has(name) && before[name] !== tree.attributes[name]) {
      setAttribute(element, name, tree.attributes[name]);
    }
  }
  if (!tree.tag.includes('-')) patch(element, tree.children); // a custom element looks after its own children
  // These come last, as a <select> takes a value only once it has its options.
  for (const name of names) {
    if (PROPERTIES.has(name) && element[name] !== tree.attributes[name]) element[name] = tree.attributes[name];
  }
  if (!shown && tree.attributes.mounted) queueMicrotask(() => tree.attributes.mounted(element));
}

/** @param {Tree | string} child */
function create(child) {
  if (typeof child === 'string') return document.createTextNode(child);
  if (SVG_TAGS.has(child.tag)) return document.createElementNS('http://www.w3.org/2000/svg', child.tag);
  return document.createElement(child.tag);
}

/**
 * Makes the children of `parent` match their description.
 * @param {Element} parent
 * @param {Child} description
 */
function patch(parent, description) {
  const wanted = identify(description, '', new Map());
  const nodes = shownChildren.get(parent) || new Map();
  shownChildren.set(parent, nodes);
  for (const [identity, node] of nodes) {
    if (wanted.has(identity)) continue;
    nodes.delete(identity);
    node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = nodes.get(identity) || create(child);
    nodes.set(identity, node);
    if (child instanceof Tree) update(node, child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

let draw = () => {};
let isDue = false;

/** Draws the page again once the running code is done. Event handlers are followed by this automatically. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

/**
 * @param {Element} root
 * @param {() => Child} render
 */
export function mount(root, render) {
  draw = () => {
    const focused = document.activeElement;
    patch(root, render());
    // An element that moves among its siblings drops the focus.
    const isLost = document.activeElement === document.body && focused !== document.body;
    if (isLost && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  };
  draw();
}

/**
 * Remembers the last result for as long as the arguments are the same objects. patch() skips a tree that it has
 * seen, so this makes a large part of the page free to redraw.
 * @template {any[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} compute
 * @returns {(...values: Arguments) => Result}
 */
export function memoize(compute) {
  /** @type {{values: Arguments, result: Result} | undefined} */
  let last;
  return (...values) => {
    if (!last || last.values.some((value, index) => value !== values[index])) {
      last = { values, result: compute(...values) };
    }
    return last.result;
  };
}
