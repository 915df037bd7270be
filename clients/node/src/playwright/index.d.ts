import type * as playwright from "@playwright/test";
import type { Options, Recording } from "../index";

export { expect } from "@playwright/test";

export interface TracerOptions {
  /** The options of `recorded`. Set them with `test.use`, or under `use` in the configuration. */
  tracer: Options;
}

/** Each of these tests has a recording, whether or not it asks for the fixture. */
export const test: playwright.TestType<
  playwright.PlaywrightTestArgs &
    playwright.PlaywrightTestOptions &
    TracerOptions & { recording: Recording },
  playwright.PlaywrightWorkerArgs & playwright.PlaywrightWorkerOptions
>;

/** Gives a configuration whose `webServer` is started under Tracer. */
export function withTracer<T = {}, W = {}>(
  config: playwright.PlaywrightTestConfig<NoInfer<T> & TracerOptions, NoInfer<W>>,
): playwright.PlaywrightTestConfig<T & TracerOptions, W>;
