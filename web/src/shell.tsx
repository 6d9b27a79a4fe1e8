// The frame around every page, and the routing from a URL to its page.
import type { FunctionComponent, VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { signOut, useSession } from "./api/session";
import { href, useView } from "./lib/location";
import { token } from "./lib/settings";
import { useStore } from "./lib/store";
import { isDark, switchTheme } from "./lib/theme";
import { Applications } from "./pages/applications";
import { Frameworks } from "./pages/frameworks";
import { History } from "./pages/history";
import { JobPage } from "./pages/job/page";
import { Jobs } from "./pages/jobs/page";
import { NodePage } from "./pages/nodes/node";
import { Nodes } from "./pages/nodes/page";
import { Overview } from "./pages/overview";
import { Queues } from "./pages/queues/page";
import { QueuePage } from "./pages/queues/queue";
import { Scheduling } from "./pages/scheduling";
import { Usage } from "./pages/usage/page";
import { Overlays } from "./parts/dialog";
import { Icon, type IconName } from "./parts/icon";
import { Empty, Page } from "./parts/layout";

interface Section {
  path: string;
  title: string;
  icon: IconName;
  List: FunctionComponent;
  /** The page for one item of the section, such as jobs/4812. */
  One?: FunctionComponent<{ name: string }>;
}

const SECTIONS: Section[] = [
  { path: "", title: "Overview", icon: "pulse", List: Overview },
  { path: "jobs", title: "Jobs", icon: "list", List: Jobs, One: JobPage },
  { path: "queues", title: "Queues", icon: "layers", List: Queues, One: QueuePage },
  { path: "nodes", title: "Nodes", icon: "grid", List: Nodes, One: NodePage },
  { path: "scheduling", title: "Scheduling", icon: "scales", List: Scheduling },
  { path: "usage", title: "Usage", icon: "bars", List: Usage },
  { path: "frameworks", title: "Frameworks", icon: "branches", List: Frameworks },
  { path: "applications", title: "Applications", icon: "window", List: Applications },
  { path: "history", title: "History", icon: "clock", List: History },
];

function pageOf(section: Section | undefined, name: string): VNode {
  if (section && !name) return <section.List />;
  if (section?.One) return <section.One key={name} name={name} />;
  return (
    <Page title="No such page">
      <Empty title="There is nothing at this address">
        Start again from the <a href={href("")}>overview</a>.
      </Empty>
    </Page>
  );
}

function Account(): VNode {
  const { identity } = useSession();
  const dark = useStore(isDark);
  const themeLabel = dark ? "Light theme" : "Dark theme";
  return (
    <div class="account">
      <span class="clip" title={[identity.user, ...identity.rights].join("\n")}>
        {identity.user}
      </span>
      <button class="quiet" aria-label={themeLabel} title={themeLabel} onClick={switchTheme}>
        <Icon name={dark ? "sun" : "moon"} />
      </button>
      {token.get() && (
        <button class="quiet" aria-label="Sign out" title="Sign out" onClick={() => void signOut()}>
          <Icon name="leave" />
        </button>
      )}
    </div>
  );
}

export function Shell(): VNode {
  const { path } = useView();
  const [first, ...rest] = path.split("/");
  const current = SECTIONS.find((section) => section.path === first);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(path);
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [path]);

  return (
    <div class="shell">
      <header class="side">
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <a class="brand" href={href("")}>
          <img src="/ui/assets/icon.svg" alt="" width={26} height={26} />
          berth
        </a>
        <nav aria-label="Pages">
          {SECTIONS.map((section) => (
            <a href={href(section.path)} aria-current={section === current ? "page" : undefined}>
              <Icon name={section.icon} />
              {section.title}
            </a>
          ))}
        </nav>
        <Account />
      </header>
      <main ref={main} tabIndex={-1}>
        {pageOf(current, rest.join("/"))}
      </main>
      <Overlays />
    </div>
  );
}
