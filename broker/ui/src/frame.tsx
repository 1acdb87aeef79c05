// What surrounds every page: the menu, the vhost filter, and word of a lost connection.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { reachable } from "./core/api";
import { clock, visible } from "./core/format";
import { href, setQuery, usePlace } from "./core/location";
import { refreshAll, useResource } from "./core/resource";
import { hasRole, logOut, type Session, SessionContext, useSession } from "./core/session";
import { useStore } from "./core/store";
import { isDark, toggleTheme } from "./core/theme";
import { Dialogs } from "./parts/dialog";
import { Empty, Failure, Loading } from "./parts/states";
import { Name } from "./parts/text";
import { Toast } from "./parts/toast";
import { MENU, type Route } from "./routes";

const RARELY = { everyMs: 15_000 };

const admits = (session: Session, { roles }: Route) => !roles || hasRole(session, ...roles);

function Menu({ current }: { current?: Route }) {
  const session = useSession();
  return (
    <nav id="menu" aria-label="Pages">
      {Object.entries(MENU).map(([group, all]) => {
        const routes = all.filter((route) => admits(session, route));
        return (
          routes.length > 0 && (
            <div key={group}>
              <h2>{group}</h2>
              {routes.map((route) => (
                <a
                  key={route.word}
                  href={href([route.word])}
                  aria-current={route === current ? "page" : undefined}
                >
                  {route.title}
                </a>
              ))}
            </div>
          )
        );
      })}
    </nav>
  );
}

function VhostFilter() {
  const { vhost = "" } = usePlace().query;
  const { vhosts } = useSession();
  return (
    <select
      aria-label="Vhost filter"
      value={vhost}
      onInput={(event) => setQuery({ vhost: event.currentTarget.value, page: "" })}
    >
      <option value="">All vhosts</option>
      {[...new Set([...vhosts, vhost])].filter(Boolean).map((name) => (
        <option key={name} value={name}>
          {visible(name)}
        </option>
      ))}
    </select>
  );
}

function Disconnected() {
  const [since] = useState(Date.now());
  return (
    <p class="banner" role="alert">
      <span>
        <strong>The broker has not answered since {clock(since)}.</strong> What you see may be out
        of date. Trying again…
      </span>
      <button type="button" onClick={refreshAll}>
        Try now
      </button>
    </p>
  );
}

function Content({ route }: { route?: Route }) {
  const { segments, query } = usePlace();
  const session = useSession();
  if (!route) return <Empty title="There is no such page" />;
  if (!admits(session, route))
    return (
      <Empty title="This page is not for your role">
        It needs the tag {route.roles?.join(" or ")}.
      </Empty>
    );
  if (segments[1] && route.detail) return <>{route.detail(...segments.slice(1))}</>;
  return <route.list vhost={query.vhost || undefined} />;
}

function focusSearch(event: KeyboardEvent) {
  const isTyping = (event.target as Element).closest("input, textarea, select, dialog");
  const search = document.querySelector<HTMLElement>("input[type=search]");
  if (event.key !== "/" || isTyping || !search) return;
  event.preventDefault();
  search.focus();
}

export function Frame() {
  const { segments } = usePlace();
  const user = useResource<{ name: string; tags: string[] }>("whoami", RARELY);
  const vhosts = useResource<{ name: string }[]>("vhosts?columns=name&disable_stats=true", RARELY);
  const cluster = useResource<{ name: string }>("cluster-name", RARELY);
  const isReachable = useStore(reachable);
  const dark = useStore(isDark);
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const place = JSON.stringify(segments);

  useLayoutEffect(() => {
    setMenuOpen(false);
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [place]);
  useEffect(() => {
    addEventListener("keydown", focusSearch);
    return () => removeEventListener("keydown", focusSearch);
  }, []);

  const session = {
    name: "",
    tags: [],
    ...user.data,
    vhosts: vhosts.data?.map(({ name }) => name) ?? [],
  };
  const route = Object.values(MENU)
    .flat()
    .find(({ word }) => word === (segments[0] ?? ""));
  const refusal = user.error?.status ? user.error.message : "";
  return (
    <SessionContext.Provider value={session}>
      <div class={`frame ${isMenuOpen ? "menu-open" : ""} ${isReachable ? "" : "disconnected"}`}>
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <header class="top">
          <button
            type="button"
            class="menu-button"
            aria-controls="menu"
            aria-expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          >
            Menu
          </button>
          <a class="brand" href={href([])}>
            <img src="icon.svg" alt="" /> <span>warren</span>
          </a>
          <span class="cluster muted">
            <Name of={cluster.data?.name ?? ""} />
          </span>
          {route?.isFiltered && segments.length <= 1 && <VhostFilter />}
        </header>
        <aside>
          <Menu current={route} />
          <footer>
            <Name of={session.name} />
            <button type="button" class="quiet" onClick={toggleTheme}>
              {dark ? "Light" : "Dark"}
            </button>
            <button type="button" class="quiet" onClick={logOut}>
              Log out
            </button>
          </footer>
        </aside>
        <main ref={main} tabIndex={-1}>
          {!isReachable && <Disconnected />}
          <div class="stack" key={place}>
            {user.data && vhosts.data ? (
              <Content route={route} />
            ) : refusal ? (
              <Failure reason={refusal} />
            ) : (
              <Loading />
            )}
          </div>
        </main>
      </div>
      <Dialogs />
      <Toast />
    </SessionContext.Provider>
  );
}
