// The Sepset language. Past its entry rules the grammar is LL(1), so the parser starts with no
// prediction tables to build and takes linear time.
//
// Between the lexer and the parser, compiler/syntax/{scan,filter}.cpp
//   - drop comments and commas that come just before a closing bracket;
//   - put one End after each statement and table row, in place of the line ends that count;
//   - turn a keyword after a dot into a Name;
//   - turn the name `param` into Param where it starts a declaration, and `import` likewise;
//   - turn a list of plain numbers into one NumberList.
grammar Sepset;

// Unclosed stands where a closing bracket is missing. No rule accepts it.
tokens { End, NumberList, Param, Import, Unclosed }

// Entry rules: a file, and the pieces that the command line takes.

file           : statement* EOF ;
loneQuery      : (name=Name '=')? question ('using' engine)? End EOF ;
loneEngine     : engine End EOF ;
loneGiven      : given End EOF ;
loneExpression : expression End EOF ;

// Statements

statement
  : ( binding | constant | unknowns | variables | function | plate | term | potential | observation
    | query | assertion | inclusion )
    End
  ;

inclusion   : Import path=String ;
binding     : keyword=('type' | 'data') name=Name '=' expression ;
constant    : 'const' declarator (':' space=expression)? '=' value=expression ;
unknowns    : Param declarator (',' declarator)* ':' space=expression ('=' value=expression)? ;
variables   : 'var' declarator (',' declarator)* (':' expression)? ;
declarator  : name=Name ('[' sizes+=expression (',' sizes+=expression)* ']')* ;
function    : 'fn' name=Name '(' (parameters+=Name (',' parameters+=Name)*)? ')' '=' expression ;
plate       : 'plate' clauses '{' statement* '}' ;
potential   : keyword=('factor' | 'energy' | 'require') expression ;
observation : 'observe' reference '=' expression ;
query       : 'query' name=Name '=' question ('using' engine)? ;

assertion
  : 'assert' negation='not'? question
    (relation=('==' | '!=' | '<' | '<=' | '>' | '>=') bound=expression)? ('using' engine)?
  ;

term
  : nodes+=reference
    ( relation=('~' | ':=') expression
    | (arrows+=('->' | '--' | '<->') nodes+=reference)+
    )
  ;

reference : name=Name suffixes+=suffix* ;
clauses   : binder (',' binder)* ('if' expression)? ;
binder
  : (names+=(Name | '_') | '(' names+=(Name | '_') (',' names+=(Name | '_'))* ')') 'in' expression
  ;

question : kind=Name '(' arguments? ('|' (given (',' given)*)?)? ')' ;
given    : subject=expression ('=' (value=expression | withdrawn='_'))? ;
engine   : name=Name ('(' (setting (',' setting)*)? ')')? ;
setting  : name=Name '=' expression ;

// Expressions. Operators are parsed as one flat run, which keeps the parse tree small and shallow,
// and compiler/syntax/build_expression.cpp groups them. From loosest to tightest:
//
//   or xor  |  and  |  not  |  == != < <= > >=  |  .. ..<  |  + -  |  * / %  |  unary -  |  ^
//
// `^` groups to the right, comparisons and ranges not at all, the rest to the left.
// Here `--` is two minus signs.

expression
  : 'if' condition=expression 'then' consequent=expression 'else' alternative=expression
  | operands+=operand
    ( operators+=( 'or' | 'xor' | 'and' | '==' | '!=' | '<' | '<=' | '>' | '>=' | '..' | '..<'
                 | '+' | '-' | '--' | '*' | '/' | '%' | '^' )
      operands+=operand
    )*
  ;

operand
  : prefixes+=('not' | '-' | '--')*
    ( atom=(Number | NumberList | String | 'true' | 'false')
    | '+' atom=Number
    | atom=Name (open='(' arguments? close=')')?
    | atom='(' inner=expression end=')'
    | atom='[' (items+=expression ('for' clauses | (',' items+=expression)*))? close=']'
    | atom='{' (entry (',' entry)*)? close='}'
    | atom='table' '(' items+=expression (',' items+=expression)* ')' '{' row* close='}'
    )
    suffixes+=suffix*
  ;

suffix    : '[' indices+=expression (',' indices+=expression)* ']' | '.' field=Name ;
arguments : argument ('for' clauses | (',' argument)*) ;
argument  : head=expression (sign='=' value=expression)? ;
entry     : head=expression (':' value=expression)? ;
row       : keys+=key (',' keys+=key)* ':' value=expression End ;
key       : '_' | Name | String | 'true' | 'false' | ('-' | '+')? Number ;

// Tokens

Var     : 'var' ;
Type    : 'type' ;
Const   : 'const' ;
Data    : 'data' ;
Fn      : 'fn' ;
Plate   : 'plate' ;
Factor  : 'factor' ;
Energy  : 'energy' ;
Require : 'require' ;
Observe : 'observe' ;
Query   : 'query' ;
Assert  : 'assert' ;
Using   : 'using' ;
Table   : 'table' ;
In      : 'in' ;
For     : 'for' ;
If      : 'if' ;
Then    : 'then' ;
Else    : 'else' ;
And     : 'and' ;
Or      : 'or' ;
Xor     : 'xor' ;
Not     : 'not' ;
True    : 'true' ;
False   : 'false' ;

LeftParen    : '(' ;
RightParen   : ')' ;
LeftBracket  : '[' ;
RightBracket : ']' ;
LeftBrace    : '{' ;
RightBrace   : '}' ;
Comma        : ',' ;
Colon        : ':' ;
Semicolon    : ';' ;
Bar          : '|' ;
Dot          : '.' ;
Assign       : '=' ;
Tilde        : '~' ;
Define       : ':=' ;
Arrow        : '->' ;
Dashes       : '--' ;
DoubleArrow  : '<->' ;
Equal        : '==' ;
NotEqual     : '!=' ;
Less         : '<' ;
LessEqual    : '<=' ;
Greater      : '>' ;
GreaterEqual : '>=' ;
Through      : '..' ;
Until        : '..<' ;
Plus         : '+' ;
Minus        : '-' ;
Star         : '*' ;
Slash        : '/' ;
Percent      : '%' ;
Caret        : '^' ;
Wildcard     : '_' ;

// The lexer is shown each letter or digit of another script as an ASCII letter. Unicode classes
// here would add milliseconds to every start.
Name    : [a-zA-Z_] [a-zA-Z_0-9]* | OpenName '`' ;
Number  : [0-9]+ ('.' [0-9]+)? ([eE] [+\-]? [0-9]+)? ;
String  : OpenString '"' ;
Comment : '#' ~[\r\n]* ;
Newline : '\r\n' | [\r\n] ;
Space   : [ \t\f]+ -> skip ;

// Mistakes, kept as tokens so that they can be explained.
Unterminated   : (OpenString | OpenName) '\\'? ;
ForeignComment : ('//' | '/*') ~[\r\n]* ;
Stray          : . ;

fragment OpenName   : '`' (~[`\\\r\n] | '\\' ~[\r\n])* ;
fragment OpenString : '"' (~["\\\r\n] | '\\' ~[\r\n])* ;
