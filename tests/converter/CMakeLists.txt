avocet_add_folder(importers)
avocet_add_folder(passes)
avocet_add_folder(quantiser)
