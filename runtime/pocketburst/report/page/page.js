"use strict";
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const cards = [...document.querySelectorAll(".card")];
const picturesOf = (card) => [...card.querySelectorAll("img")];
const [stage, burst, zoom, split] = ["stage", "burst", "zoom", "split"].map(byId);
// The picture's corner, in fractions of the stage, and its magnification.
const view = { x: 0, y: 0, scale: 1 };

function draw() {
  for (const axis of "xy") view[axis] = clamp(view[axis], 1 - view.scale, 0);
  const move = `translate(${100 * view.x}%, ${100 * view.y}%) scale(${view.scale})`;
  stage.style.setProperty("--view", move);
  stage.style.setProperty("--split", `${split.value}%`);
  zoom.value = view.scale;
}

function showPictures() {
  for (const side of ["left", "right"]) {
    const { src, alt } = picturesOf(cards[burst.selectedIndex])[byId(side).selectedIndex];
    Object.assign(byId(`${side}-picture`), { src, alt });
    byId(`${side}-name`).textContent = alt;
  }
}

function place(event) {
  const box = stage.getBoundingClientRect();
  return { x: (event.clientX - box.left) / box.width, y: (event.clientY - box.top) / box.height };
}

function zoomAt(point, wanted) {
  const scale = clamp(wanted, Number(zoom.min), Number(zoom.max));
  for (const axis of "xy") {
    view[axis] = point[axis] - ((point[axis] - view[axis]) * scale) / view.scale;
  }
  view.scale = scale;
  draw();
}

let drag = null;
stage.onpointerdown = (event) => {
  drag = { from: place(event), movesLine: event.target.id === "divider" || view.scale === 1 };
  stage.setPointerCapture(event.pointerId);
};
stage.onpointermove = (event) => {
  if (!drag) return;
  const to = place(event);
  if (drag.movesLine) split.value = 100 * to.x;
  else for (const axis of "xy") view[axis] += to[axis] - drag.from[axis];
  drag.from = to;
  draw();
};
stage.onlostpointercapture = () => (drag = null);
stage.ondblclick = (event) => zoomAt(place(event), view.scale < 8 ? view.scale * 2 : 1);
stage.onwheel = (event) => {
  // Fully zoomed out, scrolling down belongs to the page.
  if (view.scale === 1 && event.deltaY > 0) return;
  event.preventDefault();
  zoomAt(place(event), view.scale * 2 ** (-clamp(event.deltaY, -100, 100) / 200));
};
zoom.oninput = () => zoomAt({ x: 0.5, y: 0.5 }, Number(zoom.value));
split.oninput = draw;

cards.forEach((card, cardIndex) => {
  burst.add(new Option(card.dataset.name));
  card.querySelectorAll(".pick").forEach((button, pictureIndex) => {
    button.onclick = () => {
      burst.selectedIndex = cardIndex;
      byId("right").selectedIndex = pictureIndex;
      showPictures();
      byId("viewer").scrollIntoView();
    };
  });
});
for (const id of ["left", "right"]) {
  for (const picture of picturesOf(cards[0])) byId(id).add(new Option(picture.alt));
}
for (const id of ["burst", "left", "right"]) byId(id).onchange = showPictures;
byId("right").selectedIndex = picturesOf(cards[0]).findIndex((one) => "result" in one.dataset);
burst.selectedIndex = Math.max(0, cards.findIndex((card) => !card.matches(".worst")));
byId("viewer").hidden = false;
showPictures();
draw();
