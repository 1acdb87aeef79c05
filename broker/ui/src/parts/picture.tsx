// Draws wires between the boxes inside it, wherever the layout has put them.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

export interface Wire {
  /** The `data-box` of each end. */
  from: string;
  to: string;
  look?: "live" | "faint";
}

function curve(from: DOMRect, to: DOMRect, origin: DOMRect, isVertical: boolean): string {
  const middle = (box: DOMRect) =>
    [box.x + box.width / 2 - origin.x, box.y + box.height / 2 - origin.y] as const;
  const [[fromX, fromY], [toX, toY]] = [middle(from), middle(to)];
  if (isVertical) {
    const [start, end] = [from.bottom - origin.y, to.top - origin.y];
    const bend = (start + end) / 2;
    return `M${fromX},${start} C${fromX},${bend} ${toX},${bend} ${toX},${end}`;
  }
  const [start, end] = [from.right - origin.x, to.left - origin.x];
  const reach = Math.max((end - start) / 2, 14);
  return `M${start},${fromY} C${start + reach},${fromY} ${end - reach},${toY} ${end},${toY}`;
}

interface PictureProps {
  kind: "appliance" | "map";
  wires: Wire[];
  children: ComponentChildren;
}

export function Picture({ kind, wires, children }: PictureProps) {
  const frame = useRef<HTMLDivElement>(null);
  const [paths, setPaths] = useState<{ d: string; look?: string }[]>([]);

  useLayoutEffect(() => {
    const element = frame.current as HTMLDivElement;
    const draw = () => {
      const boxes = new Map(
        Array.from(element.querySelectorAll<HTMLElement>("[data-box]"), (box) => [
          box.dataset.box,
          box.getBoundingClientRect(),
        ]),
      );
      const origin = element.getBoundingClientRect();
      const liveLast = [...wires].sort(
        (a, b) => Number(a.look === "live") - Number(b.look === "live"),
      );
      setPaths(
        liveLast.flatMap(({ from, to, look }) => {
          const [start, end] = [boxes.get(from), boxes.get(to)];
          return start && end ? [{ d: curve(start, end, origin, kind === "appliance"), look }] : [];
        }),
      );
    };
    const sizes = new ResizeObserver(draw); // which also draws at once
    sizes.observe(element);
    return () => sizes.disconnect();
  }, [wires]);

  return (
    <div class={`picture ${kind}`} ref={frame}>
      <svg class="wires" aria-hidden="true">
        {paths.map(({ d, look }, at) => (
          <path key={at} d={d} class={look} />
        ))}
      </svg>
      {children}
    </div>
  );
}
