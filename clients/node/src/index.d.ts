type Texts = string | string[];

/** The options of pytest's marker, under the same names. The server checks them. */
export interface Options {
  /** Another file within the recordings folder. */
  path?: string;
  /** Whether other tests use the file that `path` names. */
  shared?: boolean;
  allow_unused?: boolean;
  block_network?: boolean;
  exact?: boolean;
  /** Whether the test is about an error, which may then replace a recorded answer. */
  expect_errors?: boolean;
  fault?: Texts;
  ignore_host?: Texts;
  ignore_params?: Texts;
  include_host?: Texts;
  keep_behaviour?: boolean;
  live_from?: number;
  live_tools?: boolean;
  portable?: boolean;
  repeat?: boolean;
  speed?: number;
  timezone?: string;
  upstream?: Texts | Record<string, string>;
  volatile?: Texts;
  volatile_tools?: Texts;
}

/** A tool call, with the result that the application sent back. */
export interface ToolCall {
  name: string;
  args: Record<string, unknown> | null;
  result: string | null;
  is_error: boolean;
  [member: string]: any;
}

/** One user input, through the tool loop, to the final answer. */
export interface Run {
  input: string | null;
  text: string;
  tool_calls: ToolCall[];
  [member: string]: any;
}

/** The request that was really sent, and the answer that it got. */
export interface Exchange {
  request: Record<string, any> | null;
  response: Record<string, any> | null;
  model: string | null;
  [member: string]: any;
}

export interface ToolOptions {
  /** Its name in the recording. Default: the function's own. */
  name?: string;
  /** How many of its first arguments are stored and count. */
  arguments?: number;
  /** Your own classes of error that it throws, so that `instanceof` holds in a replay. */
  errors?: Function[];
}

export interface Recording {
  /** A gateway for this test alone: `url + "/openai/v1"` is a base URL. */
  readonly url: string;
  /** The variables to add to those of a child process. */
  readonly env: Record<string, string>;
  /** The recording file. */
  readonly path: string;
  exchanges(): Promise<Exchange[]>;
  runs(): Promise<Run[]>;
  toolCalls(): Promise<ToolCall[]>;
  /** A twin of a function, which in a replay gives the recorded result and runs nothing. */
  tool<F extends (...args: any[]) => any>(original: F, options?: ToolOptions): F;
}

/** Wraps a test's function. It gets the recording, and then whatever the runner passes. */
export function recorded<Args extends unknown[]>(
  body: (recording: Recording, ...args: Args) => unknown,
): (...args: Args) => Promise<void>;
export function recorded<Args extends unknown[]>(
  options: Options,
  body: (recording: Recording, ...args: Args) => unknown,
): (...args: Args) => Promise<void>;

export {};
