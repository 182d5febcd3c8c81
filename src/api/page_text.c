/*
 * page_text.c
 *	  A report as text for a terminal.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "api/page.h"

#define LINE_WIDTH 76
#define ITEM_INDENT 2
#define CODE_INDENT 4

/* Control characters in a user's text must not reach the terminal. */
static void
append_printable(StringInfo out, const char *string, size_t length)
{
	for (size_t i = 0; i < length; i++)
	{
		unsigned char c = string[i];

		if (c == 0xC2 && GetDatabaseEncoding() == PG_UTF8 && i + 1 < length &&
			(unsigned char) string[i + 1] < 0xA0)
		{
			c = ' ';
			i++;
		}
		appendStringInfoCharMacro(out, c < ' ' || c == 0x7F ? ' ' : c);
	}
}

static void
append_wrapped(StringInfo out, int indent, const char *prose)
{
	const char *const spaces = " \t\r\n";
	int column = 0;

	for (prose += strspn(prose, spaces); *prose != '\0';
		 prose += strspn(prose, spaces))
	{
		int length = (int) strcspn(prose, spaces);
		int gap;

		if (column > 0 && column + 1 + length > LINE_WIDTH)
		{
			appendStringInfoChar(out, '\n');
			column = 0;
		}
		gap = column == 0 ? indent : 1;
		appendStringInfoSpaces(out, gap);
		append_printable(out, prose, length);
		column += gap + length;
		prose += length;
	}
	appendStringInfoChar(out, '\n');
}

static void
text_begin(StringInfo out, const char *title, const char *subtitle,
		   const QbFigure *figures, int figure_count)
{
	append_wrapped(out, 0, title);
	append_wrapped(out, 0, subtitle);
	appendStringInfoChar(out, '\n');
	for (int i = 0; i < figure_count; i++)
		appendStringInfo(out, "  %-16s %9s  %s\n", figures[i].label,
						 figures[i].value, figures[i].remark);
}

static void
text_section(StringInfo out, const char *heading)
{
	appendStringInfo(out, "\n%s\n", heading);
	for (const char *next = heading; *next != '\0'; next++)
		appendStringInfoChar(out, '=');
	appendStringInfoChar(out, '\n');
}

static void
text_paragraph(StringInfo out, const char *prose)
{
	append_wrapped(out, ITEM_INDENT, prose);
}

static void
text_begin_item(StringInfo out, const char *tag, const char *title)
{
	appendStringInfoChar(out, '\n');
	append_wrapped(out, 0, psprintf("[%s] %s", tag, title));
}

static void
append_label(StringInfo out, const char *label)
{
	if (label != NULL)
		append_wrapped(out, ITEM_INDENT, psprintf("%s:", label));
}

static void
text_query(StringInfo out, const char *label, const char *query)
{
	append_label(out, label);
	append_wrapped(out, CODE_INDENT, query);
}

static void
text_code(StringInfo out, const char *label, const char *code)
{
	append_label(out, label);
	while (*code != '\0')
	{
		size_t length = strcspn(code, "\n");

		appendStringInfoSpaces(out, CODE_INDENT);
		append_printable(out, code, length);
		appendStringInfoChar(out, '\n');
		code += length + (code[length] == '\n');
	}
}

static void
text_plans(StringInfo out, const char *before, const char *after)
{
	text_code(out, "Plan before", before);
	text_code(out, "Plan after", after);
}

const QbPageFormat qb_page_text = {.begin = text_begin,
								   .section = text_section,
								   .paragraph = text_paragraph,
								   .begin_item = text_begin_item,
								   .code = text_code,
								   .query = text_query,
								   .plans = text_plans};
