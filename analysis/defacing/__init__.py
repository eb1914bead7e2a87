"""The statistics of Provins et al.: does defacing bias ratings and quality metrics?"""
