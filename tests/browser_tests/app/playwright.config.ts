import { defineConfig } from "@playwright/test";
import { withTracer } from "tracer-client/playwright";

export default defineConfig(
  withTracer({
    testMatch: "*.spec.ts",
    webServer: { command: process.env.APP!, port: Number(process.env.PORT) },
    use: { launchOptions: { executablePath: process.env.CHROMIUM } },
    projects: process.env.PROJECTS?.split(",").map((name) => ({ name })),
    expect: { timeout: 20_000 },
    timeout: 90_000,
    fullyParallel: true,
    workers: 2,
    reporter: [["json", { outputFile: "report.json" }]],
  }),
);
