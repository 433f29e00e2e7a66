// Reads one JSON string of T-SQL per line, and answers each with one JSON
// string: the first syntax error, or nothing.
const { ANTLRInputStream, CommonTokenStream, BailErrorStrategy } = require("antlr4ts");
const { PredictionMode } = require("antlr4ts/atn/PredictionMode");
const { TSqlLexer } = require("antlr4ts-sql/dist/src/grammar-output/tsql/TSqlLexer");
const { TSqlParser } = require("antlr4ts-sql/dist/src/grammar-output/tsql/TSqlParser");

function firstError(sql, quick) {
  const errors = [];
  const listener = { syntaxError: (_, __, line, column, message) => errors.push(`${line}:${column}: ${message}`) };
  const lexer = new TSqlLexer(new ANTLRInputStream(sql.toUpperCase()));
  const parser = new TSqlParser(new CommonTokenStream(lexer));
  for (const recognizer of [lexer, parser]) {
    recognizer.removeErrorListeners();
    recognizer.addErrorListener(listener);
  }
  if (quick) {
    parser.interpreter.setPredictionMode(PredictionMode.SLL);
    parser.errorHandler = new BailErrorStrategy();
  }
  try {
    parser.tsql_file();
  } catch (error) {
    errors.push(String(error));
  }
  return (errors[0] ?? "").slice(0, 200);
}

// The quick parse accepts nothing wrong, but may refuse what is right.
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const sql = JSON.parse(line);
  console.log(JSON.stringify(firstError(sql, true) && firstError(sql, false)));
});
