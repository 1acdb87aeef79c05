// A chart of measures over time.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { bytes, clock, compact } from "../core/format";
import { useStore } from "../core/store";
import { isDark } from "../core/theme";
import type { Details } from "../core/types";

const HEIGHT_PX = 190;
const POWERS_OF_TWO = Array.from({ length: 60 }, (_, power) => 2 ** power);

export interface Line {
  label: string;
  details?: Details;
  /** The value now, unless the chart is of rates. */
  present?: number;
}

interface ChartProps {
  lines: Line[];
  periodS: number;
  /** Whether to draw how fast the samples grow, and not the samples. */
  isRate?: boolean;
  format: (value?: number) => string;
  isInBytes?: boolean;
}

function toData(lines: Line[], isRate: boolean): uPlot.AlignedData {
  const series = lines.map(({ details }) => [...(details?.samples ?? [])].reverse());
  const times = series.find((samples) => samples.length)?.map(({ timestamp }) => timestamp) ?? [];
  const values = series.map((samples) =>
    times.map((_, at) => {
      const [before, now] = [samples[at - 1], samples[at]];
      if (!isRate || !now) return now?.sample ?? 0;
      // A total falls when a node restarts or leaves, which is no rate.
      if (!before || now.sample < before.sample) return null;
      return ((now.sample - before.sample) * 1000) / (now.timestamp - before.timestamp);
    }),
  );
  return [times.map((ms) => ms / 1000), ...values];
}

function options(
  box: HTMLElement,
  props: ChartProps,
  point: (at: number | null) => void,
): uPlot.Options {
  const { lines, periodS, isInBytes } = props;
  const style = getComputedStyle(box);
  const colour = (name: string) => style.getPropertyValue(name);
  const axis = {
    stroke: colour("--chart-text"),
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
  };
  const time = (s: number) => clock(s * 1000).slice(0, periodS > 60 ? 5 : 8);
  return {
    width: box.clientWidth,
    height: HEIGHT_PX,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => point(plot.cursor.idx ?? null)] },
    scales: {
      x: {
        range: (_, __, last) => [(last ?? Date.now() / 1000) - periodS, last ?? Date.now() / 1000],
      },
      y: { range: (_, __, most) => [0, Math.max((most ?? 0) * 1.1, 4)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_, ticks) => ticks.map(time),
      },
      {
        ...axis,
        size: 62,
        space: 36,
        grid: { stroke: colour("--chart-grid"), width: 1 },
        ...(isInBytes && { incrs: POWERS_OF_TWO }),
        values: (_, ticks) => ticks.map((tick) => (isInBytes ? bytes(tick) : compact(tick))),
      },
    ],
    series: [
      {},
      ...lines.map((_, at) => ({
        stroke: colour(`--line-${at}`),
        fill: at === 0 ? `${colour("--line-0")}18` : undefined,
        dash: at === 2 ? [4, 4] : undefined, // acknowledgements would hide the deliveries
        width: 2,
        points: { show: false },
      })),
    ],
  };
}

export function Chart(props: ChartProps) {
  const { lines, periodS, isRate = false, format } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointed, point] = useState<number | null>(null);
  const dark = useStore(isDark);
  const data = toData(lines, isRate);

  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const made = new uPlot(options(element, props, point), data, element);
    const sizes = new ResizeObserver(() =>
      made.setSize({ width: element.clientWidth, height: HEIGHT_PX }),
    );
    sizes.observe(element);
    plot.current = made;
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, [dark, periodS, lines.length]);
  useLayoutEffect(() => plot.current?.setData(data), [lines]);

  const shown = ({ details, present }: Line, at: number) =>
    pointed === null
      ? ((isRate ? details?.rate : present) ?? 0)
      : (data[at + 1]?.[pointed] ?? undefined);
  return (
    <div class="chart">
      <ul class="legend">
        {lines.map((line, at) => (
          <li key={line.label} style={{ "--line": `var(--line-${at})` }}>
            <span>{line.label}</span> <strong>{format(shown(line, at))}</strong>
          </li>
        ))}
      </ul>
      <div class="plot" ref={box} aria-hidden="true" />
    </div>
  );
}
