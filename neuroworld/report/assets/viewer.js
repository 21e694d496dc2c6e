// The rotatable cortex. It fills triangles into a depth buffer itself, so it needs no WebGL.
"use strict";

const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const mesh = JSON.parse(document.getElementById("mesh").textContent);
const vertices = unpack(mesh.vertices, Int16Array); // left then right; x, y, z of each
const faces = unpack(mesh.faces, Uint16Array);
const perSide = vertices.length / 6;
const reach = vertices.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);

// Screen x, y and nearness of every vertex. With no turn or tilt, the eye is on the left.
function project(turn, tilt, width, height) {
  const [cosTurn, sinTurn, cosTilt, sinTilt] = [turn, tilt].flatMap((a) => [Math.cos(a), Math.sin(a)]);
  const zoom = (0.62 * height) / reach;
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

// Paints `image`, and returns the parcel id under each pixel.
function rasterise(image, points, sides, labels, colours) {
  const { width, height, data } = image;
  const nearest = new Float32Array(width * height).fill(-Infinity);
  const parcelAt = new Uint16Array(width * height);
  for (const side of sides) {
    for (let f = 0; f < faces.length; f += 3) {
      const a = 3 * (faces[f] + side * perSide);
      const b = 3 * (faces[f + 1] + side * perSide);
      const c = 3 * (faces[f + 2] + side * perSide);
      const ux = points[b] - points[a], uy = points[b + 1] - points[a + 1], uz = points[b + 2] - points[a + 2];
      const vx = points[c] - points[a], vy = points[c + 1] - points[a + 1], vz = points[c + 2] - points[a + 2];
      const area = ux * vy - uy * vx;
      if (side ? area <= 0 : area >= 0) continue; // faces away; the mirrored side winds the other way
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
          if (s < 0 || t < 0 || s + t > 1.0001 || near <= nearest[pixel]) continue;
          nearest[pixel] = near;
          parcelAt[pixel] = parcel;
          for (let k = 0; k < 3; k++) data[4 * pixel + k] = light * colours[3 * parcel + k];
          data[4 * pixel + 3] = 255;
        }
      }
    }
  }
  return parcelAt;
}

function start(root) {
  const study = JSON.parse(root.querySelector("script").textContent);
  const labels = unpack(study.labels, Uint16Array);
  const [chosenMap, chosenSides] = root.querySelectorAll("select");
  const [low, ramp, high] = root.querySelector(".scale").children;
  const canvas = root.querySelector("canvas"), context = canvas.getContext("2d");
  const { width, height } = canvas;
  let turn = -0.45, tilt = 0.2, parcelAt, pointer, queued = false;

  function draw() {
    queued = false;
    const layer = study.layers[chosenMap.value], sides = chosenSides.value.split(",").map(Number);
    const image = context.createImageData(width, height);
    const points = project(turn, tilt, width, height);
    parcelAt = rasterise(image, points, sides, labels, unpack(layer.colours, Uint8Array));
    context.putImageData(image, 0, 0);
    [low.textContent, high.textContent] = layer.limits ?? ["", ""];
    const stops = layer.ramp?.map((colour) => `rgb(${colour})`);
    ramp.style.background = stops ? `linear-gradient(to right, ${stops})` : "none";
  }

  function rotate(across, down) {
    turn += across;
    tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, tilt + down));
    if (!queued) requestAnimationFrame(draw);
    queued = true;
  }

  function read(event) {
    const [x, y] = [event.offsetX, event.offsetY].map((at) => Math.floor((at * width) / canvas.clientWidth));
    const parcel = parcelAt[y * width + x], { values } = study.layers[chosenMap.value];
    root.querySelector("output").textContent = parcel ? `${study.names[parcel - 1]}: ${values[parcel - 1]}` : "\u00a0";
  }

  study.layers.forEach((layer, index) => chosenMap.add(new Option(layer.title, index)));
  chosenMap.onchange = chosenSides.onchange = draw;
  canvas.onpointerdown = (event) => {
    pointer = event;
    read(event);
  };
  canvas.onpointerup = canvas.onpointerleave = () => (pointer = null);
  canvas.onpointermove = (event) => {
    if (!pointer) return read(event);
    rotate((event.clientX - pointer.clientX) / 120, (event.clientY - pointer.clientY) / 120);
    pointer = event;
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    rotate(0.2 * step[0], 0.2 * step[1]);
  };
  draw();
}

document.querySelectorAll(".viewer").forEach(start);
