import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: ["src/**/*.{ts,tsx}"] })),
  { files: ["src/**/*.{ts,tsx}"], languageOptions: { parserOptions: { projectService: true } } },
  { files: ["tools/*.js"], rules: { "no-undef": "off" } }, // They mix Node's globals with the browser's.
];
