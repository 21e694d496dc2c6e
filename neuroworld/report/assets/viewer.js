// The rotatable cortex. It fills triangles into a depth buffer itself, so it needs no WebGL.
"use strict";

const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const arrays = JSON.parse(document.getElementById("meshes").textContent);
const FILL = 0.47; // the brain's radius as a share of the canvas's height, so that no turn cuts it

// Screen x, y and nearness of each x, y and z. With no turn or tilt, the eye is on the left.
function project(vertices, { turn, tilt, zoom }, { width, height }) {
  const [cosTurn, sinTurn, cosTilt, sinTilt] = [turn, tilt].flatMap((a) => [Math.cos(a), Math.sin(a)]);
  const points = new Float32Array(vertices.length);
  for (let i = 0; i < vertices.length; i += 3) {
    const across = -vertices[i + 1], near = -vertices[i], up = vertices[i + 2];
    const turned = near * cosTurn - across * sinTurn;
    points[i] = width / 2 + zoom * (across * cosTurn + near * sinTurn);
    points[i + 1] = height / 2 - zoom * (up * cosTilt - turned * sinTilt);
    points[i + 2] = zoom * (turned * cosTilt + up * sinTilt);
  }
  return points;
}

// The parcel under each pixel, counted from 1, and its brightness, which is 0 off the cortex.
function rasterise(sides, camera, canvas) {
  const { width, height } = canvas;
  const nearest = new Float32Array(width * height).fill(-Infinity);
  const parcelAt = new Uint16Array(width * height), lightAt = new Float32Array(width * height);
  for (const { vertices, faces, labels } of sides) {
    const points = project(vertices, camera, canvas);
    for (let f = 0; f < faces.length; f += 3) {
      const a = 3 * faces[f], b = 3 * faces[f + 1], c = 3 * faces[f + 2];
      const ux = points[b] - points[a], uy = points[b + 1] - points[a + 1], uz = points[b + 2] - points[a + 2];
      const vx = points[c] - points[a], vy = points[c + 1] - points[a + 1], vz = points[c + 2] - points[a + 2];
      const area = ux * vy - uy * vx;
      if (!area) continue;
      const light = 0.55 + (0.45 * Math.abs(area)) / Math.hypot(uy * vz - uz * vy, uz * vx - ux * vz, area);
      const parcel = labels[b / 3] === labels[c / 3] ? labels[b / 3] : labels[a / 3];
      const left = Math.max(0, Math.ceil(points[a] + Math.min(0, ux, vx)));
      const right = Math.min(width - 1, points[a] + Math.max(0, ux, vx));
      const top = Math.max(0, Math.ceil(points[a + 1] + Math.min(0, uy, vy)));
      const bottom = Math.min(height - 1, points[a + 1] + Math.max(0, uy, vy));
      for (let y = top; y <= bottom; y++) {
        for (let x = left; x <= right; x++) {
          const dx = x - points[a], dy = y - points[a + 1], pixel = y * width + x;
          const s = (dx * vy - dy * vx) / area, t = (ux * dy - uy * dx) / area;
          const near = points[a + 2] + s * uz + t * vz;
          if (s < -1e-4 || t < -1e-4 || s + t > 1.0001 || near <= nearest[pixel]) continue;
          nearest[pixel] = near;
          parcelAt[pixel] = parcel;
          lightAt[pixel] = light;
        }
      }
    }
  }
  return { parcelAt, lightAt };
}

// The parcel `read` gets a border, white inside and black outside, which shows on any colour.
function paint(image, { parcelAt, lightAt }, colours, read) {
  const { width, data } = image, around = [-2, 2, -2 * width, 2 * width];
  for (let pixel = 0; pixel < parcelAt.length; pixel++) {
    if (!lightAt[pixel]) continue;
    const parcel = parcelAt[pixel], inside = parcel === read;
    let border = false;
    if (read) for (const step of around) border ||= (parcelAt[pixel + step] === read) !== inside;
    for (let k = 0; k < 3; k++) data[4 * pixel + k] = border ? 255 * inside : lightAt[pixel] * colours[3 * parcel + k];
    data[4 * pixel + 3] = 255;
  }
}

function showKey(element, { limits, ramp, key }) {
  const swatch = (background, className) =>
    Object.assign(document.createElement("i"), { className, style: `background: ${background}` });
  if (key) return element.replaceChildren(...key.flatMap(([name, colour]) => [swatch(colour, "class"), name]));
  const stops = ramp.map((colour) => `rgb(${colour})`);
  element.replaceChildren(limits[0], swatch(`linear-gradient(to right, ${stops})`, "ramp"), limits[1]);
}

function start(root) {
  const study = JSON.parse(root.querySelector("script").textContent);
  const sides = study.sides.map((side) => ({
    vertices: unpack(arrays[side.vertices], Int16Array),
    faces: unpack(arrays[side.faces], side.wide ? Uint32Array : Uint16Array),
    labels: unpack(arrays[side.labels], Uint16Array),
  }));
  let radius = 0;
  for (const { vertices: v } of sides) {
    for (let i = 0; i < v.length; i += 3) radius = Math.max(radius, Math.hypot(v[i], v[i + 1], v[i + 2]));
  }
  const [chosenMap, chosenSides] = root.querySelectorAll("select");
  const canvas = root.querySelector("canvas"), context = canvas.getContext("2d");
  const { width, height } = canvas;
  const camera = { turn: -0.45, tilt: 0.2, zoom: (FILL * height) / radius };
  const shown = () => chosenSides.value.split(",").map(Number);
  let raster, pointer, read = 0, queued = false;

  // All that is on show is made here from the controls, so that no part can fall behind them.
  function draw() {
    queued = false;
    const layer = study.layers[chosenMap.value], image = context.createImageData(width, height);
    raster ??= rasterise(shown().map((side) => sides[side]), camera, canvas);
    paint(image, raster, unpack(layer.colours, Uint8Array), read);
    context.putImageData(image, 0, 0);
    markSides();
    showKey(root.querySelector(".scale"), layer);
    root.querySelector("output").textContent = read ? `${study.names[read - 1]}: ${layer.values[read - 1]}` : "\u00a0";
    root.querySelector(".tally").textContent = layer.note ?? "";
  }

  // L and R stand beside their hemispheres, or above the brain for the one that faces the eye.
  function markSides() {
    const marks = shown().map((side) => ["LR"[side], ...project([side ? radius : -radius, 0, 0], camera, canvas)]);
    const nearest = Math.max(...marks.map((mark) => mark[3]));
    Object.assign(context, { font: "bold 28px system-ui", textAlign: "center", fillStyle: "#1d2329" });
    for (const [letter, x, y, near] of marks) {
      if (Math.abs(x - width / 2) > 0.8 * FILL * height) context.fillText(letter, width / 2 + 1.1 * (x - width / 2), y);
      else if (near === nearest) context.fillText(letter, x, 28);
    }
  }

  function redraw() {
    if (!queued) requestAnimationFrame(draw);
    queued = true;
  }

  function rotate(across, down) {
    camera.turn += across;
    camera.tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, camera.tilt + down));
    raster = null;
    redraw();
  }

  function readAt(x, y) {
    if (!raster) draw();
    const parcel = raster.parcelAt[Math.floor(y) * width + Math.floor(x)] ?? 0;
    if (parcel !== read) redraw();
    read = parcel;
  }

  const point = (event) => readAt(...[event.offsetX, event.offsetY].map((at) => (at * width) / canvas.clientWidth));
  study.layers.forEach((layer, index) => chosenMap.add(new Option(layer.title, index)));
  chosenMap.onchange = draw;
  chosenSides.onchange = () => {
    [raster, read] = [null, 0];
    draw();
  };
  canvas.onpointerdown = (event) => point((pointer = event));
  canvas.onpointerup = canvas.onpointerleave = canvas.onpointercancel = () => (pointer = null);
  canvas.onpointermove = (event) => {
    if (!pointer) return point(event);
    rotate((event.clientX - pointer.clientX) / 120, (event.clientY - pointer.clientY) / 120);
    pointer = event;
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    rotate(0.2 * step[0], 0.2 * step[1]);
    readAt(width / 2, height / 2);
  };
  // After Back, the browser restores the controls once this script has run, and tells no handler.
  addEventListener("pageshow", () => setTimeout(chosenSides.onchange));
  draw();
}

document.querySelectorAll(".viewer").forEach(start);
