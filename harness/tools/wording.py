"""Other words for the same thing. No entry may add a claim or drop one."""

LEAD_IN = "What it does:"
"""Opens a paraphrase whose first sentence no rule could change."""


def _pairs(text: str) -> dict[str, str]:
    entries = (entry.split("=") for entry in text.replace("\n", "|").split("|") if entry.strip())
    return {old.strip(): new.strip() for old, new in entries}


# Whole descriptions of the shipped tools.
DESCRIPTIONS = _pairs("""
Show the contents of a text file, whole or a range of its lines. = \
Display what a text file holds, in full or just between certain lines.
Run a shell command in the project folder, such as the tests or git, and return its output. = \
Execute a terminal command (git or the tests, say) from the project directory and report what it prints.
Change an existing file by replacing one exact piece of its text with another. = \
Modify a file that already exists: swap one exactly matching passage for new text.
Create a new file with the given content, or overwrite a whole file. = \
Save the supplied text as a new file, or replace a file entirely.
Search inside files for a regular expression. = Look through file contents for regex matches.
Find files whose names match a glob. = Locate files by a glob on the filename.
List the entries of a directory. = Show what a folder contains.
Read a file and show its contents. Use it to view, explain or check a file whose path is known. = \
Open a file and display what it holds. Call it to look at, describe or inspect a file at a known path.
Run a shell command. Use it to run tests, builds, git, package installs and any other program. = \
Execute a terminal command. Call it for tests, builds, git, installing packages or any other program.
Modify an existing file by replacing old text with new text. Use it to change, rename or fix something \
in a file. = \
Alter a file that already exists by swapping old text for new. Call it to adjust, rename or correct part \
of a file.
Create a new file with the given content. Use it to add, save or overwrite a whole file. = \
Make a new file holding the supplied text. Call it to store a whole file, or to replace one entirely.
Search the text inside files for a pattern. Use it to learn where something is defined or used. = \
Look through file contents for a pattern. Call it to discover where something is declared or referenced.
Find files by name with a glob pattern. Use it when a file's path is not known. = \
Locate files whose names fit a glob. Call it if you do not know where a file is.
List the files in a directory. Use it to see what a folder contains. = \
Show the files that a folder holds. Call it to learn what is inside a directory.
Path of the file = The file's path | First line to show = Line to start from
Most lines to show = Maximum lines displayed | The command line to run = What the shell should execute
Text to replace; must occur once = Passage to remove; has to be unique
Text to put in its place = Passage to insert there instead
The whole text of the file = Everything the file should contain
Where to search = Place to look | The directory = Which folder
""")

# Replaced only where they are verbs. Each takes its object as the other does.
VERBS = _pairs("""
add=attach | allow=permit | ask=query | begin=start | cancel=call off | change=alter
check=verify | choose=pick | compare=contrast | compute=calculate | convert=transform
create=make | delete=remove | describe=explain | discover=find | display=show | download=retrieve
edit=modify | end=finish | execute=run | fetch=retrieve | find=locate
generate=produce | get=retrieve | give=supply | keep=retain | launch=start
list=enumerate | maintain=keep | manage=administer | modify=change | obtain=get
overwrite=replace | perform=carry out | provide=supply | read=load | recall=retrieve | record=log
remove=drop | request=ask for | resume=continue | retrieve=fetch | return=give back | run=execute
save=store | select=choose | send=dispatch | show=display | spawn=start | specify=state | start=begin
stop=halt | store=save | submit=send in | support=handle | trigger=set off | update=revise
view=see | write=save
""")

# Replaced wherever they stand, the longest first.
PHRASES = _pairs("""
read the contents of=load and show the contents of | read a file=show a file
writes a file to=saves a file on
write content to=save content in | performs exact string replacements in=swaps exact strings inside
using exact text replacement=by swapping exact text | search file contents=look inside files
searches file contents=looks inside files | search for=look for | searches for=looks for
list directory contents=show what a folder holds | in the current working directory=in the working folder
the local filesystem=the local disk | whichever is hit first=whichever comes sooner
is truncated to=is cut to | if truncated=if cut short | regular expression=regex
regular expressions=regexes | relative or absolute=absolute or relative
use this tool to=call this to | use this tool when=call this when | use this tool=call this tool
use this when=call this when | use it when=call it when | use it to=call it to | use it for=call it for
use this to=call this to | use when=call when | when to use=when to call | you must=you have to
must be=has to be | must match=has to match | must not=may not | do not=don't | don't=do not
does not=doesn't | doesn't=does not | cannot=can't | you need to=you have to | make sure=ensure
ensure=make sure | instead of=rather than | rather than=instead of | such as=like | for example=for instance
e.g.=for example | in order to=so as to | because=since | defaults to=by default | by default=as standard
if omitted=if left out | if not specified=if left out | if not provided=if left out
if provided=if given | if specified=if given | the given=the supplied | a given=a supplied
the specified=the given | a specified=a given | the provided=the given | a specific=a particular
a single=one | a new=a fresh | multiple=several | several=multiple | additional=extra | entire=whole
whole=entire | large=big | automatically creates=also makes | optionally=if you wish, | currently=at present
immediately=at once | maximum number of=upper limit on | information about=details of
details of=information on | directory=folder | directories=folders | folder=directory
folders=directories | path to=path of | path of=path to | to execute=to run | to run=to execute
to read=to load | to edit=to modify | to modify=to change | to write=to save | to return=to give back
to start reading from=to begin at | to search in=to look in | to search for=to look for
to create=to make | to delete=to remove | to update=to revise | to retrieve=to fetch | to fetch=to retrieve
to show=to display | filter by=narrow by | repository=repo | repositories=repos | identifier=ID
whether to=if true, | allows you to=lets you | allows=permits | prefer=favour | contains=holds
containing=holding | exactly=precisely | usually=normally | useful for=helpful for | within=inside
are sent as=arrive as | the full file=the whole file | full output=complete output | until complete=until done
when you need=if you want | is saved to=goes to | a temp file=a temporary file | overwrites if=replaces it if
affect the same=touch the same | merge them into=combine them into | unchanged=untouched | just to=merely to
fast=quick | if the path=when the path | an error is returned=you get an error
is returned=comes back | are returned=come back | will fail=fails | will error=gives an error
leave out=omit | omit=leave out | for pagination=for paging | results per page=page size | a short=a brief
""")

# The verb in a tool's name.
NAME_VERBS = _pairs("""
get=fetch | fetch=get | create=make | delete=remove | remove=delete | update=modify | edit=modify
list=enumerate | search=find | find=locate | run=execute | execute=run | read=load | show=display
start=begin | stop=halt | save=store | send=dispatch
""")

# A parameter's whole name, and then single words of one. Both in snake case.
PARAMETERS = _pairs("""
path=location | file_path=location | command=cmd | cmd=command | offset=start | limit=max_count
old=before | new=after | content=text | text=content | pattern=expression | query=search_terms
edits=changes | patch=changes | timeout=time_limit | workdir=cwd | cwd=workdir | url=address
description=summary | name=label | title=heading | body=text | repo=repository | id=identifier
""")
PARAMETER_WORDS = _pairs("""
old=original | new=updated | path=location | paths=locations | id=identifier | ids=identifiers
number=num | max=maximum | min=minimum | string=text | all=every | type=kind | include=with
""")
