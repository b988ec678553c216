"""BrainScript's syntax. Line ends mean nothing in it, and `{ }` calls like `( )`."""

GRAMMAR = r"""
start: _members
_members: (field | function | indexed | include | ";")*
field: NAME "=" expression
function: NAME arguments "=" expression
indexed: NAME "[" NAME ":" expression ".." expression "]" "=" expression
include: "include" STRING

?expression: NAME "=>" expression -> anonymous
    | listed
?listed: composed (":" composed)*
?composed: disjunction | composed COMPOSE disjunction -> binary
?disjunction: conjunction | disjunction OR conjunction -> binary
?conjunction: comparison | conjunction AND comparison -> binary
?comparison: sum | comparison COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS | WITH) product -> binary
?product: signed | product TIMES signed -> binary
?signed: postfix | (PLUS | MINUS | NOT) signed -> unary
?postfix: operand
    | postfix arguments -> call
    | postfix "." NAME -> member
    | postfix "[" expression "]" -> element
?operand: NAME -> name
    | NUMBER -> number
    | STRING -> string
    | (TRUE | FALSE) -> truth
    | "(" expression ")"
    | "{" _members "}" -> record
    | "[" _members "]" -> record
    | "[|" (expression (";" expression)*)? "|]" -> literal
    | "array" "[" expression ".." expression "]" "(" expression ")" -> generated
    | "if" expression "then" expression "else" expression -> conditional
    | "new" NAME operand -> new
    | "include" STRING -> inclusion

arguments: "(" _arguments? ")" | "{" _arguments? "}"
_arguments: (expression | keyword) ("," (expression | keyword))*
keyword: NAME "=" expression

COMPOSE.2: ">>" | "<<"
OR: "||"
AND: "&&"
COMPARE: "==" | "!=" | "<=" | ">=" | "<" | ">"
PLUS: "+"
MINUS: "-"
WITH: "with"
TIMES: ".*" | "**" | "*" | "/" | "%"
NOT: "!"
TRUE: "true"
FALSE: "false"
NAME: /[A-Za-z_]\w*/
NUMBER: /(\d+(\.(?![.*])\d*)?|\.\d+)([eE][+-]?\d+)?|\$\w+\$/
STRING: /"[^"]*"|'[^']*'/
COMMENT.3: /(#|\/\/)[^\n]*|\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""
