"use strict";
// What the other scripts draw with. Names enter the page only as text nodes.
const [WIDTH, TOP, BASE] = [240, 4, 70];
const byId = (id) => document.getElementById(id);
const grouped = (count) => count.toLocaleString("en");
const range = (low, high) => (low === "" || high === "" ? "" : `${low} to ${high}`);

function filled(node, attributes, children) {
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Round values, two to five of them, between the ends of an axis.
function ticks(from, to) {
  const unit = 10 ** Math.floor(Math.log10((to - from) / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => (to - from) / size <= 5);
  const values = [0, 1, 2, 3, 4, 5].map((index) => (Math.ceil(from / step) + index) * step);
  return values.filter((value) => value <= to).map((value) => Number(value.toPrecision(12)));
}
