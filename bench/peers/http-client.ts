import { type Dispatcher, Pool } from "undici";

type Request = Pick<Dispatcher.RequestOptions, "path" | "headers" | "body">;

/**
 * Returns a function that sends a POST request, and parses its reply as a number. It uses keep-alive connections and
 * undici's own API, which costs much less CPU than `fetch`.
 */
export function createHttpClient(origin: string): (request: Request) => Promise<number> {
  const pool = new Pool(origin);
  return async (request) => {
    const { statusCode, body } = await pool.request({ method: "POST", ...request });
    const text = await body.text();
    if (statusCode !== 200)
      throw new Error(`${origin}${request.path} returned status ${statusCode}: ${text}`);
    return Number(text);
  };
}
