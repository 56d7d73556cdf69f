"""Parsers for the files of npm, pnpm, Yarn and Bun."""
