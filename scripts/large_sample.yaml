# Model-written word lists and passage patterns for large_sample.py. Every name is fictional.
words:
  first: Anna Boris Clara David Elena Felix Grace Henry Irene Jonas Karen Louis Maria Nathan Olga
    Peter Rosa Simon Tessa Victor Alice Bruno Diana Edgar Fiona Hugo Julia Leon Nina Oscar Paula
    Ruben Sofia Theo Vera Walter Amir Mei Ravi Yuki
  last: Aldwick Barrowby Calloran Dunmore Elswick Farrant Gorrell Halvern Ingleby Jarrow Kestrel
    Lindell Marrick Norcott Orwin Pellam Quarrie Rendle Sorrell Tarrant Umber Varley Wexler Yarrow
    Ashgrove Brandle Corvin Delmar Fenner Holloran
  place_start: Alder Bram Cald Dun Elm Fern Gar Hollin Isk Kel Lorn Marl Nor Orrin Pen Quill Ros
    Sel Tarn Ul Vel Wren Yar Brack Corr Eld Fal Gled Harl Thorn
  place_end: haven mere wick holt combe stead port vale gate fell moor brook crest hollow reach
  colour: red blue green yellow white black brown grey orange purple pink
  animal: foxes owls deer otters rabbits swans wolves bears eagles goats frogs badgers
  pet: dog cat parrot rabbit pony goat turtle
  material: stone brick oak iron steel marble granite concrete timber
  metal: copper silver gold tin iron lead zinc
  crop: wheat barley corn rice potatoes beans apples grapes cherries onions carrots
  food: cheese honey soup pancakes sausages noodles chocolate dumplings bread
  goods: shoes clocks bicycles lamps chairs toys candles umbrellas carpets bottles
  cargo: coal salt tea wool sugar coffee cotton grain timber
  instrument: piano violin flute guitar trumpet cello harp drums clarinet
  subject: history chemistry music biology physics law medicine geography mathematics
  sport: football tennis hockey rugby cricket basketball chess volleyball
  job: teacher doctor farmer lawyer sailor nurse baker carpenter soldier tailor
  tree: oak pine birch maple willow cedar beech
  month: January February March April May June July August September October November December
  day: Monday Tuesday Wednesday Thursday Friday Saturday Sunday
  season: spring summer autumn winter
  direction: north south east west
  few: three four five six seven eight nine ten twelve
  mishap: fire flood storm earthquake landslide

# `name` is what a passage is about. Four facts follow `opening`, in a random order.
# A fact is "sentence | question", and its answer is the one field of the sentence.
patterns:
  - name: "{place}"
    opening: "{name} is a small market town."
    facts:
      - It was founded in {year}. | When was {name} founded?
      - Its mayor is {person}. | Who is the mayor of {name}?
      - The farmers around it grow {crop}. | What do the farmers around {name} grow?
      - A market is held there every {day}. | On which day is the market held in {name}?
      - The town has {few} churches. | How many churches does {name} have?
      - The nearest city is {place}. | Which city is nearest to {name}?
  - name: "{person}"
    opening: "{name} was a painter of landscapes."
    facts:
      - The painter was born in {place}. | Where was {name} born?
      - A first exhibition opened in {year}. | When did the first exhibition of {name} open?
      - The artist's teacher was {person}. | Who was the teacher of {name}?
      - The artist's favourite colour was {colour}. | What was the favourite colour of {name}?
      - Only {number} paintings survive today. | How many paintings by {name} survive?
      - Many of the pictures show {animal}. | Which animals do the pictures of {name} show?
  - name: "{place} Bridge"
    opening: "{name} crosses a deep valley."
    facts:
      - It was designed by {person}. | Who designed {name}?
      - The bridge is built of {material}. | What is {name} built of?
      - It opened to traffic in {year}. | When did {name} open?
      - It rests on {few} arches. | How many arches does {name} have?
      - The road over it leads to {place}. | Where does the road over {name} lead?
      - Its railings are painted {colour}. | What colour are the railings of {name}?
  - name: "the {place} Star"
    opening: "A sailing ship called {name} once crossed the ocean."
    facts:
      - Her captain was {person}. | Who was the captain of {name}?
      - She carried a cargo of {cargo}. | What cargo did {name} carry?
      - She was launched in {year}. | When was {name} launched?
      - Her home port was {place}. | What was the home port of {name}?
      - There were {number} sailors in her crew. | How many sailors were in the crew of {name}?
      - Her sails were {colour}. | What colour were the sails of {name}?
  - name: "{place} College"
    opening: "{name} stands on a hill above the sea."
    facts:
      - It is best known for teaching {subject}. | What is {name} best known for teaching?
      - The college was founded by {person}. | Who founded {name}?
      - It has {hundreds} students. | How many students does {name} have?
      - The school year begins in {month}. | In which month does the year begin at {name}?
      - Its most popular sport is {sport}. | What is the most popular sport at {name}?
      - A library was added in {year}. | When was a library added to {name}?
  - name: "{person}"
    opening: "{name} is a musician who tours widely."
    facts:
      - The musician plays the {instrument}. | Which instrument does {name} play?
      - Home is a cottage in {place}. | Where does {name} live?
      - A first album came out in {recent}. | When did the first album of {name} come out?
      - The tours are managed by {person}. | Who manages the tours of {name}?
      - The musician used to work as a {job}. | What did {name} use to work as?
      - So far there have been {few} albums. | How many albums has {name} made?
  - name: "{place} Forest"
    opening: "{name} covers the side of a mountain."
    facts:
      - Most of its trees are {tree}. | What are most of the trees in {name}?
      - It is home to many {animal}. | Which animals live in {name}?
      - It became a national park in {recent}. | When did {name} become a national park?
      - Most visitors come in {season}. | In which season do most visitors come to {name}?
      - The chief ranger is {person}. | Who is the chief ranger of {name}?
      - There are {few} marked trails. | How many marked trails are there in {name}?
  - name: "{place} Works"
    opening: "{name} is an old family factory."
    facts:
      - The factory makes {goods}. | What does {name} make?
      - It employs {hundreds} workers. | How many workers does {name} employ?
      - The business was started by {person}. | Who started {name}?
      - Production began in {year}. | When did production begin at {name}?
      - Most of its goods are sold in {place}. | Where are most goods from {name} sold?
      - It closes for a holiday every {month}. | In which month does {name} close for a holiday?
  - name: "the {place} Festival"
    opening: "Large crowds gather each year for {name}."
    facts:
      - It takes place in {month}. | In which month does {name} take place?
      - The celebrations last {few} days. | How many days does {name} last?
      - Visitors traditionally eat {food}. | What do visitors eat at {name}?
      - The dancers wear {colour} costumes. | What colour do the dancers wear at {name}?
      - It was first held in {year}. | When was {name} first held?
      - The event is organised by {person}. | Who organises {name}?
  - name: "{place} Castle"
    opening: "{name} guards a narrow mountain pass."
    facts:
      - It was completed in {year}. | When was {name} completed?
      - The castle has {few} towers. | How many towers does {name} have?
      - Its first owner was {person}. | Who was the first owner of {name}?
      - The roof was destroyed by a great {mishap}. | What destroyed the roof of {name}?
      - The main gate faces {direction}. | Which way does the main gate of {name} face?
      - Today it belongs to the town of {place}. | Which town does {name} belong to?
  - name: "{person}"
    opening: "{name} wrote popular novels about the sea."
    facts:
      - The writer grew up in {place}. | Where did {name} grow up?
      - The first novel appeared in {year}. | When did the first novel of {name} appear?
      - At university the writer studied {subject}. | What did {name} study?
      - The books were illustrated by {person}. | Who illustrated the books of {name}?
      - In all there are {number} novels. | How many novels did {name} write?
      - The writer kept a pet {pet}. | What pet did {name} keep?
  - name: "{place} Island"
    opening: "{name} lies far from the mainland."
    facts:
      - It was discovered by {person}. | Who discovered {name}?
      - About {hundreds} people live there. | How many people live on {name}?
      - The ferry arrives every {day}. | On which day does the ferry arrive at {name}?
      - Its main crop is {crop}. | What is the main crop of {name}?
      - The largest village is {place}. | What is the largest village on {name}?
      - The first settlers landed in {year}. | When did the first settlers land on {name}?
  - name: "{place} United"
    opening: "{name} is a sports club with loyal fans."
    facts:
      - Its members play {sport}. | Which sport is played at {name}?
      - The team is coached by {person}. | Who coaches {name}?
      - The players wear {colour} shirts. | What colour are the shirts of {name}?
      - The club last won the cup in {recent}. | When did {name} last win the cup?
      - Training takes place on {day}. | On which day does {name} train?
      - Its oldest rival comes from {place}. | Where does the oldest rival of {name} come from?
  - name: "{place} Mine"
    opening: "{name} was once the deepest in the country."
    facts:
      - The miners dug for {metal}. | What did the miners dig for at {name}?
      - It closed in {recent}. | When did {name} close?
      - The mine was owned by {person}. | Who owned {name}?
      - It had {few} shafts. | How many shafts did {name} have?
      - The ore was sent by rail to {place}. | Where was the ore from {name} sent?
      - Work was ended by a terrible {mishap}. | What ended the work at {name}?
  - name: "the {place} Inn"
    opening: "Travellers often stop for the night at {name}."
    facts:
      - It is run by {person}. | Who runs {name}?
      - The kitchen is famous for its {food}. | What is the kitchen of {name} famous for?
      - There are {number} bedrooms. | How many bedrooms does {name} have?
      - The inn is closed on {day}. | On which day is {name} closed?
      - The building dates from {year}. | From which year does {name} date?
      - Its front door is {colour}. | What colour is the front door of {name}?
  - name: "Lake {place}"
    opening: "{name} is known for its clear water."
    facts:
      - It is {number} metres deep. | How many metres deep is {name}?
      - The town of {place} stands on its shore. | Which town stands on the shore of {name}?
      - A boat race is held every {month}. | In which month is the boat race on {name}?
      - The lake contains {few} islands. | How many islands does {name} contain?
      - It was first mapped by {person}. | Who first mapped {name}?
      - At dusk, {animal} can be seen nearby. | Which animals can be seen near {name}?
  - name: "{person}"
    opening: "{name} was an inventor and engineer."
    facts:
      - The inventor built a machine for making {goods}. | What did the machine of {name} make?
      - The first patent was granted in {year}. | When was {name} first granted a patent?
      - The workshop was in {place}. | Where was the workshop of {name}?
      - The money came from a banker named {person}. | Who gave money to {name}?
      - The inventor's father was a {job}. | What was the job of the father of {name}?
      - The inventor died at the age of {age}. | At what age did {name} die?
  - name: "the {place} Museum"
    opening: "An old railway station now houses {name}."
    facts:
      - It has a large collection of {goods}. | What does {name} collect?
      - Its director is {person}. | Who is the director of {name}?
      - Entry is free on {day}. | On which day is entry to {name} free?
      - The museum opened in {recent}. | When did {name} open?
      - A ticket costs {few} dollars. | How many dollars does a ticket to {name} cost?
      - Its oldest object was found in {place}. | Where was the oldest object in {name} found?
  - name: "Mount {place}"
    opening: "{name} is the highest peak in its range."
    facts:
      - It was first climbed by {person}. | Who first climbed {name}?
      - The easiest route is on the {direction} side. | On which side is the easiest route up {name}?
      - The climb takes about {few} hours. | How many hours does it take to climb {name}?
      - A hut was built near the top in {year}. | When was a hut built on {name}?
      - Climbers set out from {place}. | Where do climbers of {name} set out from?
      - The best season to go is {season}. | What is the best season to climb {name}?
  - name: "{place} Farm"
    opening: "{name} lies at the end of a long lane."
    facts:
      - Its fields are planted with {crop}. | What is planted at {name}?
      - The farm belongs to {person}. | Who does {name} belong to?
      - The harvest begins in {month}. | In which month does the harvest begin at {name}?
      - There are {number} cows in its herd. | How many cows are there at {name}?
      - The barn is made of {material}. | What is the barn at {name} made of?
      - The milk is sold in {place}. | Where is the milk from {name} sold?
  - name: "the {place} Herald"
    opening: "The oldest newspaper in the region is {name}."
    facts:
      - It comes out every {day}. | On which day does {name} come out?
      - Its editor is {person}. | Who is the editor of {name}?
      - The first issue appeared in {year}. | When did the first issue of {name} appear?
      - Each issue has {number} pages. | How many pages does {name} have?
      - The paper is printed in {place}. | Where is {name} printed?
      - Its back page is about {sport}. | What is the back page of {name} about?
  - name: "{place} Lighthouse"
    opening: "{name} warns ships away from the rocks."
    facts:
      - The tower is {number} metres tall. | How many metres tall is {name}?
      - Its last keeper was {person}. | Who was the last keeper of {name}?
      - The lamp was first lit in {year}. | When was {name} first lit?
      - It shows a {colour} light. | What colour is the light of {name}?
      - The walls are made of {material}. | What are the walls of {name} made of?
      - Supplies come by boat from {place}. | Where do supplies for {name} come from?
  - name: "{person}"
    opening: "{name} led an expedition across the desert."
    facts:
      - The party set out in {year}. | When did the party of {name} set out?
      - The journey took {few} months. | How many months did the journey of {name} take?
      - Their guide was {person}. | Who was the guide of {name}?
      - They took {number} camels with them. | How many camels did {name} take?
      - The journey ended at {place}. | Where did the journey of {name} end?
      - They were searching for {metal}. | What was {name} searching for?
  - name: "the {place} Express"
    opening: "A night train called {name} runs along the coast."
    facts:
      - Its last stop is {place}. | What is the last stop of {name}?
      - The train has {few} carriages. | How many carriages does {name} have?
      - The service began in {recent}. | When did {name} begin its service?
      - The engine is painted {colour}. | What colour is the engine of {name}?
      - The dining car serves {food}. | What does the dining car of {name} serve?
      - Its driver is {person}. | Who is the driver of {name}?
  - name: "The Road to {place}"
    opening: "{name} is a film about two brothers."
    facts:
      - It was directed by {person}. | Who directed {name}?
      - The film was released in {recent}. | When was {name} released?
      - It won {few} awards. | How many awards did {name} win?
      - The older brother is a {job}. | What is the job of the older brother in {name}?
      - Most scenes were filmed in {place}. | Where was {name} filmed?
      - The music is played on the {instrument}. | On what is the music of {name} played?
