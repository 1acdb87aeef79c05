import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/parts.css";
import "./styles/tables.css";
import "./styles/forms.css";
import "./styles/pictures.css";
import { render } from "preact";
import { token } from "./core/api";
import { useStore } from "./core/store";
import { Frame } from "./frame";
import { Login } from "./pages/login";

function Console() {
  const session = useStore(token);
  return session ? <Frame key={session} /> : <Login />;
}

render(<Console />, document.body.appendChild(document.createElement("div")));
