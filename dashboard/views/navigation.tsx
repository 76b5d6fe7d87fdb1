/** The URL's fragment selects the view, so links and the Back button work at any path behind a proxy. */
import { useEffect, useState } from "preact/hooks";

const VIEW_TITLES = { overview: "Overview", workflows: "Workflows", "dead-letters": "Dead letters" };

export type ViewName = keyof typeof VIEW_TITLES;

export const createWorkflowsUrl = (workflow: string, status: string | undefined) =>
  `#workflows?${new URLSearchParams({ workflow, ...(status && { status }) })}`;

export const getViewParameter = (name: string) => new URLSearchParams(location.hash.split("?")[1]).get(name);

function getCurrentView(): ViewName {
  const [name = ""] = location.hash.slice(1).split("?");
  return Object.hasOwn(VIEW_TITLES, name) ? (name as ViewName) : "overview";
}

export function useCurrentView(): ViewName {
  const [view, setView] = useState(getCurrentView);
  useEffect(() => {
    const updateView = () => setView(getCurrentView());
    addEventListener("hashchange", updateView);
    return () => removeEventListener("hashchange", updateView);
  }, []);
  return view;
}

export function Navigation({ currentView }: { currentView: ViewName }) {
  return (
    <nav>
      {Object.entries(VIEW_TITLES).map(([name, title]) => (
        <a href={`#${name}`} aria-current={name === currentView ? "page" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}
